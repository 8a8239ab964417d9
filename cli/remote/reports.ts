import { recordChanges } from '../../api/record-changes.ts';
import { adviceOn } from '../../api/verdicts.ts';
import type { Finished, RunView, SettleReport, SiteReport } from '../../client/index.ts';
import { fields, localTime, quoted, table } from './terminal.ts';

function changesOf(site: string, report: SiteReport): string[][] {
  if (!report.state_diff) return [[site, '-', 'does not report its state', '-']];
  return recordChanges(report).map(({ collection, id, kind, by, deeds }) => [
    site,
    `${collection} ${id ?? ''}`,
    kind,
    deeds.join(', ') || by.join() || '-',
  ]);
}

export function settleLines(report: SettleReport): string[] {
  const { valid, problems, triggers, sites } = report;
  const changes = Object.entries(sites).flatMap(([name, site]) => changesOf(name, site));
  return [
    `${valid ? 'Valid' : 'Not valid'}. ${adviceOn(report)}`,
    ...problems.map(({ kind, cause, trigger_id, detail, count }) =>
      [
        `  ${kind}`,
        trigger_id && ` (${trigger_id})`,
        cause && `, caused by the ${cause}`,
        `: ${detail}`,
        count > 1 ? ` (${count} times)` : '',
      ].join(''),
    ),
    '',
    ...table(triggers, 'No triggers.', {
      trigger: (row) => row.id,
      status: (row) => row.status,
      fires: (row) => row.fire_count,
      failures: (row) => row.failure_count,
    }),
    '',
    ...table(changes, 'No site data has changed.', {
      site: (row) => row[0],
      record: (row) => row[1],
      change: (row) => row[2],
      by: (row) => row[3],
    }),
  ];
}

export function gradeLines(finished: Finished): string[] {
  const { outcome, checks, metrics } = finished;
  return [
    `Outcome: ${outcome ?? 'not graded'}`,
    ...checks.flatMap(({ holds, wanted, found, nearest }) => [
      `  ${holds ? 'ok  ' : 'FAIL'}  ${wanted}`,
      ...(holds ? [] : [`        found: ${found}`]),
      ...(nearest && !holds ? [`        nearest: ${nearest}`] : []),
    ]),
    ...Object.entries(metrics).map(([name, value]) => `  metric ${name}: ${value}`),
    '',
    ...settleLines(finished),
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
    ...(report ? ['', ...(report.outcome ? gradeLines : settleLines)(report as unknown as Finished)] : []),
  ];
}
