import type { z } from 'zod';
import type { Env } from '../../api/env.ts';
import type { timelineQuery } from '../../api/requests.ts';
import type { TrajectoryLine, timeline } from '../../api/shapes.ts';
import { headOf } from '../../envs/progress.ts';
import type { Queryable } from '../../store/database.ts';
import { findEndings, type Log, searchLog } from '../../store/envs/log-search.ts';
import { type Range, readEvents, readTrajectory } from '../../store/envs/logs.ts';
import type { ToolResult } from '../../upstreams/world.ts';

const MAX_TIMELINE_LINE_BYTES = 64 * 1024;
const TIMELINE_PAGE = 200;

/** Some of a log: a range, or `only` certain entries in it. */
interface Selection {
  range: Range;
  only?: number[];
}

const picking = (numbers: number[]): Selection => ({
  range: numbers.length > 0 ? [Math.min(...numbers) - 1, Math.max(...numbers)] : [0, 0],
  only: numbers,
});

const pageOf = (total: number, after: number | undefined, limit: number): Range =>
  after === undefined ? [Math.max(total - limit, 0), total] : [after, after + limit];

/** A page of the timeline is held whole, so it leaves out what is large. */
function abridged(line: TrajectoryLine, bytes: number): TrajectoryLine {
  if (bytes <= MAX_TIMELINE_LINE_BYTES) return line;
  const text = `left out here: the trajectory has all ${bytes} bytes`;
  const { tool_call: call, tool_call_result: result } = line as { tool_call?: object; tool_call_result?: ToolResult };
  return {
    ...line,
    request: line.request && { omitted: text },
    response: line.response && { omitted: text },
    tool_call: call && { ...call, arguments: { '…': text } },
    tool_call_result: result && { isError: result.isError, content: [{ type: 'text', text }] },
  };
}

async function readLines(tx: Queryable, ref: string, { range, only }: Selection): Promise<TrajectoryLine[]> {
  const lines = [];
  for await (const read of readTrajectory(tx, ref, range, only))
    lines.push(...read.map(([line, bytes]) => abridged(line, bytes)));
  return lines;
}

const numberOf = (eventId: unknown): number => Number(String(eventId).slice('event_'.length));

/** A tool call is two lines, and a page or a filter may part them. */
async function readOtherHalves(tx: Queryable, ref: string, lines: TrajectoryLine[]): Promise<TrajectoryLine[]> {
  const made = lines.flatMap(({ event_type, event_id }) => (event_type === 'tool_call' ? numberOf(event_id) : []));
  const ended = lines.flatMap(({ tool_call_event_id: id }) => (id ? numberOf(id) : []));
  const unended = made.filter((call) => !ended.includes(call));
  const earlier = ended.filter((call) => !made.includes(call));
  return readLines(tx, ref, picking([...earlier, ...(await findEndings(tx, ref, unended))]));
}

export async function readTimeline(
  tx: Queryable,
  env: Env,
  { events: afterEvents, lines: afterLines, limit = TIMELINE_PAGE, ...filter }: z.output<typeof timelineQuery>,
): Promise<z.infer<typeof timeline>> {
  const { ref } = env;
  async function select(log: Log, length: number, after?: number): Promise<Selection & { total: number }> {
    if (!Object.values(filter).some(Boolean)) return { range: pageOf(length, after, limit), total: length };
    const { numbers, total } = await searchLog(tx, ref, log, filter, { after, limit });
    return { ...picking(numbers), total };
  }
  const head = await headOf(tx, env);
  const ofEvents = await select('events', head.events, afterEvents);
  const ofLines = await select('trajectory', head.traced, afterLines);
  const lines = await readLines(tx, ref, ofLines);
  return {
    events: await readEvents(tx, ref, ofEvents.range, { withTimes: true, only: ofEvents.only }),
    lines,
    other_halves: await readOtherHalves(tx, ref, lines),
    total: { events: ofEvents.total, lines: ofLines.total },
  };
}
