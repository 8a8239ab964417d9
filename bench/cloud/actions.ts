// Counts what Temporal Cloud bills, by the rules at https://docs.temporal.io/cloud/actions.
import type { Client, WorkflowHandle } from '@temporalio/client';

type Event = NonNullable<Awaited<ReturnType<WorkflowHandle['fetchHistory']>>['events']>[number];

export const KINDS = [
  'Starts',
  'Signals',
  'Local activities',
  'Activities',
  'Timers',
  'Queries',
  'Heartbeats',
] as const;
export type Counts = Record<(typeof KINDS)[number], number>;

export const total = (counts: Counts): number => Object.values(counts).reduce((sum, count) => sum + count, 0);

/** Tags are patch ids, whose search attribute is not billed. */
function* actionsIn(events: Event[]): Generator<[Event, keyof Counts, number]> {
  const tasksWithMarkers = new Set<string>();
  for (const [at, event] of events.entries()) {
    const started = event.workflowExecutionStartedEventAttributes;
    // A signal that starts its workflow is one action.
    const isBySignal = events[at + 1]?.workflowExecutionSignaledEventAttributes && !started?.continuedExecutionRunId;
    if (started && !isBySignal) yield [event, 'Starts', 1];
    if (event.workflowExecutionSignaledEventAttributes) yield [event, 'Signals', 1];
    if (event.timerStartedEventAttributes) yield [event, 'Timers', 1];
    if (event.activityTaskScheduledEventAttributes) yield [event, 'Activities', 1];
    yield [event, 'Activities', (event.activityTaskStartedEventAttributes?.attempt ?? 1) - 1];
    const metering = event.workflowTaskCompletedEventAttributes?.meteringMetadata;
    yield [event, 'Local activities', metering?.nonfirstLocalActivityExecutionAttempts ?? 0];
    // All the markers of one workflow task are one action.
    const task = event.markerRecordedEventAttributes?.workflowTaskCompletedEventId?.toString();
    if (task && !tasksWithMarkers.has(task)) yield [event, 'Local activities', 1];
    if (task) tasksWithMarkers.add(task);
  }
}

const timeOf = ({ eventTime }: Event): number => Number(eventTime?.seconds) * 1000 + Number(eventTime?.nanos) / 1e6;

/** Of the events since `from`. Queries and heartbeats are in no history. */
export async function countHistories(temporal: Client, taskQueue: string, from: number) {
  const counts = Object.fromEntries(KINDS.map((kind) => [kind, 0])) as Counts;
  let bytes = 0;
  for await (const { workflowId, runId, startTime } of temporal.workflow.list({
    query: `TaskQueue = '${taskQueue}'`,
  })) {
    const handle = temporal.workflow.getHandle(workflowId, runId);
    for (const [event, kind, count] of actionsIn((await handle.fetchHistory()).events ?? []))
      if (timeOf(event) >= from) counts[kind] += count;
    if (startTime.getTime() >= from) bytes += (await handle.describe()).historySize ?? 0;
  }
  return { counts, bytes };
}

/** The server's own counts of actions and of requests, so far. */
export async function readMeter(metricsUrl: string) {
  const lines = (await (await fetch(metricsUrl)).text())
    .split('\n')
    .filter((line) => line.includes('namespace="default"'));
  const sum = (pattern: RegExp): number =>
    lines.reduce((all, line) => all + (pattern.test(line) ? Number(line.split(' ').at(-1)) : 0), 0);
  return {
    queries: sum(/^action\{.*"grpc_QueryWorkflow"/),
    heartbeats: sum(/^action\{.*"grpc_RecordActivityTaskHeartbeat"/),
    actions: sum(/^action\{(?!.*UpsertWorkflowSearchAttributes)/),
    requests: sum(/^service_requests\{.*service_name="frontend"/),
  };
}
