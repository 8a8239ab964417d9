import { useEffect, useRef, useState } from 'preact/hooks';
import { asText, dateAndTime, duration, timeOfDay } from '../format.ts';
import { WorkflowLink } from '../ui/links.tsx';
import { Badge } from '../ui/page.tsx';
import type { Burst, Row } from './rows.ts';

interface BurstProps {
  burst: Burst;
  workflowId?: string;
  /** The time of the problem that the reader came for. */
  soughtAt?: number;
}

function TimelineRow({ row, burst, workflowId, soughtAt }: BurstProps & { row: Row }) {
  const [isOpen, setOpen] = useState(false);
  const isSought = row.hasFailed && soughtAt !== undefined && row.loggedAt === soughtAt;
  const element = useRef<HTMLDetailsElement>(null);
  useEffect(() => void (isSought && element.current?.scrollIntoView({ block: 'nearest' })), [isSought]);
  const percent = (ms: number) => `${(100 * ms) / Math.max(burst.end - burst.start, 1)}%`;
  const mark = { left: percent(row.start - burst.start), width: percent(row.ms ?? 0) };
  return (
    <details
      ref={element}
      class={`row ${row.actor}${row.hasFailed ? ' failed' : ''}`}
      aria-current={isSought || undefined}
      data-kind={row.kind}
      onToggle={({ currentTarget }) => setOpen(currentTarget.open)}
    >
      <summary>
        <time class="muted mono">{timeOfDay(row.start)}</time>
        <Badge>{row.actor}</Badge>
        <span class="kind">{row.kind}</span>
        <span class="what">
          {row.hasFailed && <Badge>failed</Badge>}
          {row.isRunning && <Badge>running</Badge>}
          <span class="label mono">
            {row.trigger && <b>{row.trigger}</b>} {row.label}
          </span>
          {row.runId && workflowId && <WorkflowLink id={workflowId} runId={row.runId} />}
        </span>
        <span class="track">
          <span class={row.ms === undefined ? 'instant' : 'span'} style={mark} />
        </span>
        <span class="took mono">{row.ms !== undefined && duration(row.ms)}</span>
      </summary>
      {isOpen && <pre>{asText(row.entry)}</pre>}
    </details>
  );
}

export const BurstRows = (props: BurstProps) => {
  const { start, end, rows } = props.burst;
  return (
    <div class="burst">
      <div class="scale">
        <span>{dateAndTime(start)}</span>
        {end > start && (
          <span class="axis">
            <span>0</span>
            <span>{duration(end - start)}</span>
          </span>
        )}
      </div>
      {rows.map((row) => (
        <TimelineRow key={row.key} row={row} {...props} />
      ))}
    </div>
  );
};
