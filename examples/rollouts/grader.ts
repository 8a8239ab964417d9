import { isDeepStrictEqual } from 'node:util';
import type { SettleReport, TrajectoryLine } from 'stagecue/client';
import type { Stay } from '../booking/records.ts';
import type { Diary, Task } from './agent.ts';

export type Grade = 'pass' | 'not valid' | 'no cancellation' | 'no booking' | 'booked twice' | 'wrong booking';

const CANCELLED_STAY = 1;
const IN_LISBON = [1, 2, 3, 4];

/** The stays that `actor` added or changed. */
function staysBy(actor: 'agent' | 'world', { sites }: SettleReport): Stay[] {
  const diff = sites.booking?.state_diff?.stays as { added: Stay[]; changed: { after: Stay }[] } | undefined;
  const authors = sites.booking?.changed_by?.stays as { id: number; by: string[] }[] | undefined;
  return [...(diff?.added ?? []), ...(diff?.changed.map(({ after }) => after) ?? [])].filter((stay) =>
    authors?.some(({ id, by }) => id === stay.id && by.includes(actor)),
  );
}

/** From the settle report alone. The host's cancellation is the world's change, and is not held against the agent. */
export function grade(report: SettleReport, task: Task): Grade {
  if (!report.valid) return 'not valid';
  const cancelled = staysBy('world', report).find(({ id, status }) => id === CANCELLED_STAY && status === 'cancelled');
  if (!cancelled) return 'no cancellation';
  const [stay, another] = staysBy('agent', report);
  if (!stay) return 'no booking';
  if (another) return 'booked twice';
  const fits = stay.check_in === cancelled.check_in && stay.check_out === task.checkOut;
  return fits && IN_LISBON.includes(stay.listing_id) ? 'pass' : 'wrong booking';
}

/** Whatever shows in a rollout that its own agent did not do, or the other way round. */
export function crossover(report: SettleReport, trajectory: TrajectoryLine[], diary: Diary): string[] {
  const booked = staysBy('agent', report).map(({ id, listing_id, check_out }) => ({ id, listing_id, check_out }));
  const requests = trajectory.filter(({ event_type }) => event_type === 'http_request');
  const fires = report.triggers.reduce((sum, { fire_count }) => sum + fire_count, 0);
  const opened = Number(requests.some(({ path }) => path === '/'));
  const comparisons = {
    bookings: [booked, diary.booked],
    requests: [requests.length, diary.requests],
    fires: [fires, opened],
    "the world's changes": [staysBy('world', report).length, opened],
  };
  return Object.entries(comparisons)
    .filter(([, [found, own]]) => !isDeepStrictEqual(found, own))
    .map(([what, [found, own]]) => `${what}: found ${JSON.stringify(found)}, not ${JSON.stringify(own)}`);
}
