// An evaluation's progress and results, for people.
import { overTasks, percent } from '../../api/verdicts.ts';
import type { Evaluation, EvaluationResults } from '../../client/index.ts';
import { columns, fields, table } from './terminal.ts';

type Attempts = EvaluationResults['tasks'][number]['attempts'];

const MARKS = { pass: '+', fail: 'x', invalid: '?', queued: '.', running: '.', cancelled: '-' } as const;
const MAX_TASK_ROWS = 50;
const MAX_PASS_HAT_ROWS = 8;

export function progressOf({ counts, tasks, attempts, retried }: Evaluation): string {
  const { pass, fail, invalid, cancelled } = counts;
  const more = [cancelled > 0 && `, ${cancelled} cancelled`, retried > 0 && `; retries: ${retried}`].filter(Boolean);
  const ended = `${pass + fail + invalid + cancelled} of ${tasks * attempts}`;
  return `${ended}: ${pass} passed, ${fail} failed, ${invalid} invalid${more.join('')}`;
}

const section = (title: string, rows: (string | number)[][]): string[] =>
  rows.length === 0 ? [] : ['', title, ...columns(rows).map((line) => `  ${line}`)];

function gridLines({ tasks }: EvaluationResults): string[] {
  if (tasks.length > MAX_TASK_ROWS) return [`The attempts at each of the ${tasks.length} tasks are in --json.`];
  return table(tasks, '', {
    task: ({ task }) => task,
    'attempts (+ pass, x fail, ? invalid)': ({ attempts }) => attempts.map(({ state }) => MARKS[state]).join(''),
  });
}

/** One row for each error code, with the first such message. */
function errorRows(attempts: Attempts): [number, string][] {
  const rows = new Map<string, [number, string]>();
  for (const { error } of attempts) {
    if (!error) continue;
    const [count, text] = rows.get(error.code) ?? [0, `${error.code}: ${error.message.split('\n')[0]?.slice(0, 200)}`];
    rows.set(error.code, [count + 1, text]);
  }
  return [...rows.values()];
}

export function resultLines(results: EvaluationResults): string[] {
  const { evaluation, statistics, tasks } = results;
  const { passRate, interval, passHatK, metrics, failedChecks } = statistics;
  const attempts = tasks.flatMap((task) => task.attempts);
  const ks = passHatK.filter(({ k }) => k > 1 && (k <= MAX_PASS_HAT_ROWS || k === passHatK.length));
  const over = (count = 0): string => overTasks(count, tasks.length);
  return [
    ...gridLines(results),
    '',
    ...fields({
      evaluation: `${evaluation.id} (${evaluation.status})`,
      agent: evaluation.agent,
      attempts: progressOf(evaluation),
      'pass rate':
        passRate === null || !interval
          ? 'none, since no attempt is valid'
          : `${percent(passRate)} (95% interval ${percent(interval.low)} to ${percent(interval.high)})${over(passHatK[0]?.tasks)}`,
      ...Object.fromEntries(ks.map(({ k, value, tasks }) => [`pass^${k}`, percent(value) + over(tasks)])),
    }),
    ...section(
      'Metrics:',
      metrics.map(({ name, held, of }) => [name, percent(held / of), `${held} of ${of}`]),
    ),
    ...section(
      'Commonest failed checks:',
      failedChecks.map(({ count, task, wanted }) => [count, task, wanted]),
    ),
    ...section('Graded, though the run had an error:', errorRows(attempts.filter(({ state }) => state !== 'invalid'))),
    ...section('Invalid, and left out of the rates:', errorRows(attempts.filter(({ state }) => state === 'invalid'))),
  ];
}
