import type { RunView, SettleReport, SiteReport } from '../../client/index.ts';
import { fields, localTime, quoted, table } from './terminal.ts';

type Rows = { id?: unknown }[];

const CHANGES = ['added', 'changed', 'removed'] as const;

/** Only SDK sites are sure to report collections of records. Any other diff is summed up by its keys. */
function changesOf(site: string, { state_diff, changed_by = {} }: SiteReport): string[][] {
  if (!state_diff) return [[site, '-', 'does not report its state', '-']];
  return Object.entries(state_diff).flatMap(([collection, diff]) => {
    const attributions = Array.isArray(changed_by[collection]) ? changed_by[collection] : [];
    const actors = new Map(attributions.map((attribution) => [attribution?.id, attribution?.by]));
    const lists = CHANGES.map((change) => (diff as Record<string, Rows> | null)?.[change]);
    if (!lists.some(Array.isArray)) return [[site, collection, 'changed', '-']];
    return lists.flatMap((rows, at) =>
      (Array.isArray(rows) ? rows : []).map((row) => [
        site,
        `${collection} ${row?.id ?? ''}`,
        CHANGES[at] as string,
        String(actors.get(row?.id) ?? '-'),
      ]),
    );
  });
}

export function settleLines({ valid, problems, triggers, sites }: SettleReport): string[] {
  return [
    valid ? 'Valid: fit for grading.' : 'Not valid: do not grade this.',
    ...problems.map(({ kind, trigger_id, detail, count }) =>
      [`  ${kind}`, trigger_id && ` (${trigger_id})`, `: ${detail}`, count > 1 ? ` (${count} times)` : ''].join(''),
    ),
    '',
    ...table(
      triggers,
      {
        trigger: (row) => row.id,
        status: (row) => row.status,
        fires: (row) => row.fire_count,
        failures: (row) => row.failure_count,
      },
      'No triggers.',
    ),
    '',
    ...table(
      Object.entries(sites).flatMap(([site, report]) => changesOf(site, report)),
      { site: (row) => row[0], record: (row) => row[1], change: (row) => row[2], by: (row) => row[3] },
      'No site data has changed.',
    ),
  ];
}

export const durationOf = ({ startedAt, finishedAt }: RunView): string | null =>
  startedAt && finishedAt && `${((Date.parse(finishedAt) - Date.parse(startedAt)) / 1000).toFixed(1)} s`;

export const statusOf = ({ status, cancelRequested, finishedAt }: RunView): string =>
  cancelRequested && !finishedAt ? `${status} (cancelling)` : status;

export function runLines(run: RunView): string[] {
  const { result, error } = run;
  const [answer, report] = typeof result === 'string' ? [result] : [result?.agentResult, result];
  return [
    ...fields({
      run: `${run.number} (${run.id})`,
      status: statusOf(run),
      error: error && `${error.code}: ${error.message}`,
      cause: run.cause,
      'replay of': run.replayOf,
      rollout: run.rolloutId,
      created: localTime(run.createdAt),
      took: durationOf(run),
      payload: run.payloadBytes !== null && `${run.payloadBytes} bytes`,
      workflow: run.workflowId,
    }),
    ...(answer ? ['', run.resultTruncated ? 'Result, cut short:' : 'Result:', ...quoted(answer)] : []),
    ...(report ? ['', ...settleLines(report as SettleReport)] : []),
  ];
}
