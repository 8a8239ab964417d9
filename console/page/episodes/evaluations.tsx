import type { Evaluation, EvaluationAttempt, EvaluationResults } from '../../../api/evaluations.ts';
import { overTasks, percent } from '../../../api/verdicts.ts';
import { path } from '../api.ts';
import { dateAndTime, plural } from '../format.ts';
import { useGet } from '../resource.ts';
import { href, params, withParams } from '../route.ts';
import { FilterButtons } from '../ui/filters.tsx';
import { Badge, Card, Page, Table } from '../ui/page.tsx';
import { PAGE_SIZE, Pager, usePaging, useSome } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';

const FILTERS = { Fail: 'fail', Invalid: 'invalid' };

/** Each leads to the tasks that have such an attempt. */
const Counts = ({ evaluation: { id, counts } }: { evaluation: Evaluation }) => (
  <span class="cluster">
    {Object.entries(counts).map(
      ([state, count]) =>
        count > 0 && (
          <a key={state} href={withParams(href('evaluations', id), { show: state })}>
            <Badge tone={state}>{`${count} ${state}`}</Badge>
          </a>
        ),
    )}
  </span>
);

export function EvaluationList() {
  const paging = usePaging();
  const query = { cursor: paging.cursor, limit: PAGE_SIZE };
  const list = useGet<{ evaluations: Evaluation[]; next: string | null }>('/api/evaluations', 3000, query);
  return (
    <Page title="Evaluations" actions={<Pager paging={paging} older={list.data?.next} />}>
      <section class="card">
        <Loaded from={list}>
          {({ evaluations }) =>
            evaluations.length === 0 ? (
              <Empty title="No evaluations">Start one with stagecue eval --agent &lt;name&gt;.</Empty>
            ) : (
              <Table columns={['Agent', 'Status', 'Attempts', 'Started']}>
                {evaluations.map((evaluation) => (
                  <tr key={evaluation.id}>
                    <td>
                      <a href={href('evaluations', evaluation.id)}>{evaluation.agent}</a>
                    </td>
                    <td>
                      <Badge>{evaluation.status}</Badge>
                    </td>
                    <td>
                      <Counts evaluation={evaluation} />
                    </td>
                    <td class="muted">{dateAndTime(evaluation.createdAt)}</td>
                  </tr>
                ))}
              </Table>
            )
          }
        </Loaded>
      </section>
    </Page>
  );
}

function Attempt({ attempt: { state, episodeId, error } }: { attempt: EvaluationAttempt }) {
  const badge = <Badge>{state}</Badge>;
  return (
    <td>
      {episodeId ? <a href={href('episodes', episodeId)}>{badge}</a> : badge}
      {error && error.code !== 'rollout-invalid' && <p class="cause">{error.message}</p>}
    </td>
  );
}

const FailedChecks = ({ checks }: { checks: EvaluationResults['statistics']['failedChecks'] }) => (
  <Card title="The checks that failed most">
    <Table columns={['Task', 'Wanted', 'Failed']}>
      {checks.map(({ task, wanted, count }) => (
        <tr key={`${task} ${wanted}`}>
          <td class="mono tight">{task}</td>
          <td>{wanted}</td>
          <td class="tight">{plural(count, 'time')}</td>
        </tr>
      ))}
    </Table>
  </Card>
);

function Grid({ results: { evaluation, tasks } }: { results: EvaluationResults }) {
  const { show } = params.use();
  const found = tasks.filter((task) => !show || task.attempts.some(({ state }) => state === show));
  const [shown, more] = useSome(found);
  const attempts = Array.from({ length: evaluation.attempts }, (_, index) => `Attempt ${index + 1}`);
  return (
    <Card
      title={plural(found.length, 'task')}
      aside={
        <>
          <FilterButtons choices={FILTERS} />
          <span class="last">
            <Counts evaluation={evaluation} />
          </span>
        </>
      }
    >
      <Table columns={['Task', ...attempts]}>
        {shown.map(({ task, attempts: played }) => (
          <tr key={task}>
            <td class="mono tight">{task}</td>
            {played.map((attempt) => (
              <Attempt key={attempt.attempt} attempt={attempt} />
            ))}
          </tr>
        ))}
      </Table>
      {more}
    </Card>
  );
}

const Facts = ({ results: { evaluation, statistics, tasks } }: { results: EvaluationResults }) => {
  const { passRate, interval, passHatK, metrics } = statistics;
  const strictest = passHatK.at(-1);
  return (
    <>
      {passRate !== null && interval && (
        <span>
          Pass rate {percent(passRate)} ({percent(interval.low)} to {percent(interval.high)})
          {overTasks(passHatK[0]?.tasks ?? 0, tasks.length)}
        </span>
      )}
      {strictest && strictest.k > 1 && (
        <span>
          pass^{strictest.k} {percent(strictest.value)}
          {overTasks(strictest.tasks, tasks.length)}
        </span>
      )}
      {metrics.map(({ name, held, of }) => (
        <span key={name}>
          {name} {held} of {of}
        </span>
      ))}
      <span>Env {evaluation.env}</span>
      <span>Started {dateAndTime(evaluation.createdAt)}</span>
    </>
  );
};

export function EvaluationPage({ id }: { id: string }) {
  const read = useGet<EvaluationResults>(path`/api/evaluations/${id}/results`, 3000);
  const { data } = read;
  return (
    <Page
      title={data ? `Evaluation of ${data.evaluation.agent}` : 'Evaluation'}
      badge={data && <Badge>{data.evaluation.status}</Badge>}
      facts={data && <Facts results={data} />}
    >
      <Loaded from={read}>
        {(results) => (
          <>
            <Grid results={results} />
            {results.statistics.failedChecks.length > 0 && <FailedChecks checks={results.statistics.failedChecks} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}
