// What a scenario left behind, less what no two runs share: wall times, ids, and the order between triggers.
import assert from 'node:assert/strict';
import { onBoth } from './sides.ts';

const WALL_TIMES = ['ts', 'timestamp_utc', 'detected_at', 'fired_at', 'last_failure_at'];
// The differences below are listed in docs/compatibility.md.
const UNSHARED_FIELDS = [
  ...['executor_timeouts', 'running', 'evaluating', 'resumes_at', 'waits', 'actor'],
  ...['check', 'wanted', 'got', 'sent'],
  ...['changelog_id', 'changelog_id_before', 'generation'],
];
const OUR_EVENTS = ['barrier_timeout', 'not_anchored'];
const OUR_CONTEXT = /\.env-\w+\.\w+\.\d+$/;
const OUR_DIRECTIONS = 'Act in the environment at ';
const withoutNulls = (value) => JSON.parse(JSON.stringify(value, (_, item) => item ?? undefined));

function comparableField([key, value]) {
  if (WALL_TIMES.includes(key)) return [key, value !== null];
  // Each gateway words a failure in its own way.
  if (key === 'detail' && typeof value === 'string') return [key, value !== ''];
  return [key, key === 'tool_call_result' ? withoutNulls(value) : value];
}

const comparable = (record, ignored: string[]) =>
  Object.fromEntries(
    Object.entries(record)
      .filter(([key]) => !UNSHARED_FIELDS.includes(key) && !ignored.includes(key))
      .map(comparableField),
  );

function grouped(records, keyOf) {
  const groups = {};
  for (const record of records) groups[keyOf(record)] = [...(groups[keyOf(record)] ?? []), record];
  return groups;
}

export async function transcriptOf(side, ignored: string[] = []) {
  await side.quiet();
  const { config, triggers, events, events_dropped } = await side.state();
  const lines = await side.trajectory();
  const { server, site, executor } = side.world;
  const callIds = lines.filter((line) => line.event_type === 'tool_call').map((line) => line.event_id);
  const logged = (record) => comparable(record, ['seq', 'event_id', ...ignored]);
  return {
    answers: [...side.answers],
    toolCalls: grouped(
      server.calls.map(({ name, args, meta }) => ({ name, args, role: meta?.['agentenv.io/role'] })),
      ({ name, role }) => `${name} as ${role}`,
    ),
    requests: site.requests.map(({ method, url, text, headers }) => [method, url, text, headers['agentenv-role']]),
    messages: executor.messages
      .toSorted((a, b) => a.contextId.localeCompare(b.contextId))
      .map(({ path, role, contextId, parts }) => ({
        path,
        role,
        contextId: contextId.replace(OUR_CONTEXT, ''),
        parts: parts
          .filter(({ text }, index) => !(index === 1 && text.startsWith(OUR_DIRECTIONS)))
          // The wording of the note on a second attempt is each gateway's own.
          .map(({ kind, text }) => ({ kind, text: text.replace(/\n\n.*/s, ' + note') })),
      })),
    config: logged(config),
    events_dropped,
    rows: triggers.map(logged),
    events: grouped(events.filter(({ kind }) => !OUR_EVENTS.includes(kind)).map(logged), (event) => event.trigger_id),
    trajectory: grouped(
      lines.map((line) => logged({ ...line, tool_call_event_id: callIds.indexOf(line.tool_call_event_id) })),
      (line) => line.trigger_id ?? (line.event_type.startsWith('tool_call') ? 'calls' : line.event_type),
    ),
  };
}

/** A test that both gateways leave the same transcript. `ignored` names fields to leave out of the logs. */
export function scenario(title, play, ignored: string[] = []) {
  it(title, async () => {
    const { python, ours } = await onBoth(async (side) => {
      await play(side);
      return transcriptOf(side, ignored);
    });
    assert.deepEqual(ours, python);
  });
}

export const tool = (name, args = {}, rest = {}) => ({ type: 'tool', tool: name, args, ...rest });
export const onCall = (name, rest = {}) => ({ type: 'action', tool: name, ...rest });
export const barrier = { at: 'provoking_call' };
