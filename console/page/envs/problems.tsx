import type { Problem } from '../../../triggers/shapes.ts';
import { dateAndTime, plural } from '../format.ts';
import { href, withParams } from '../route.ts';
import { Badge } from '../ui/page.tsx';
import { useSome } from '../ui/pager.tsx';
import { Failure } from '../ui/states.tsx';

const SHOWN_AT_FIRST = 3;

export const problemText = ({ cause, trigger_id, detail, count }: Problem): string =>
  `${trigger_id ? `${trigger_id}: ` : ''}${detail}${count > 1 ? ` (${count} times)` : ''}. Caused by the ${cause}.`;

export const ProblemCount = ({ count }: { count: number }) =>
  count > 0 ? <Badge tone="failed">{plural(count, 'problem')}</Badge> : null;

function TimelineLinks({ envId, problem: { trigger_id, count, first_at } }: { envId: string; problem: Problem }) {
  const timeline = href('envs', envId, 'timeline');
  return (
    <>
      <a href={withParams(timeline, { until: first_at })}>Timeline at {dateAndTime(first_at)}</a>
      {count > 1 && <a href={withParams(timeline, { show: 'failed', trigger: trigger_id })}>All {count}</a>}
    </>
  );
}

/** With `envId`, each leads to its row in that env's timeline. */
export function Problems({ problems, envId }: { problems: Problem[]; envId?: string }) {
  const [shown, more] = useSome(problems, SHOWN_AT_FIRST);
  if (problems.length === 0) return null;
  return (
    <div class="problems">
      {shown.map((problem) => (
        <Failure key={problemText(problem)} message={problemText(problem)}>
          <span class="cluster">
            {envId ? <TimelineLinks envId={envId} problem={problem} /> : dateAndTime(problem.first_at)}
          </span>
        </Failure>
      ))}
      {more}
    </div>
  );
}
