import type { Evaluation, EvaluationAttempt, EvaluationResults } from '../../../api/evaluations.ts';
import { path } from '../api.ts';
import { dateAndTime, plural } from '../format.ts';
import { useGet } from '../resource.ts';
import { href } from '../route.ts';
import { Badge, Card, Page, Table } from '../ui/page.tsx';
import { PAGE_SIZE, Pager, usePaging, useSome } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';

const percent = (share: number): string => `${Math.round(share * 100)}%`;

const countsOf = ({ counts }: Evaluation): string =>
  Object.entries(counts)
    .flatMap(([state, count]) => (count > 0 ? `${count} ${state}` : []))
    .join(' · ');

export function EvaluationList() {
  const paging = usePaging<string>();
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
                    <td>{countsOf(evaluation)}</td>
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
    <td class="tight">
      {episodeId ? (
        <a href={href('episodes', episodeId)}>{badge}</a>
      ) : (
        <>
          {badge} {error?.message}
        </>
      )}
    </td>
  );
}

function Grid({ results: { evaluation, tasks } }: { results: EvaluationResults }) {
  const [shown, more] = useSome(tasks);
  const attempts = Array.from({ length: evaluation.attempts }, (_, index) => `Attempt ${index + 1}`);
  return (
    <Card title={plural(tasks.length, 'task')} aside={<span class="muted last">{countsOf(evaluation)}</span>}>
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

const Facts = ({ results: { evaluation, statistics } }: { results: EvaluationResults }) => {
  const { passRate, interval, passHatK, metrics } = statistics;
  const strictest = passHatK.at(-1);
  return (
    <>
      {passRate !== null && interval && (
        <span>
          Pass rate {percent(passRate)} ({percent(interval.low)} to {percent(interval.high)})
        </span>
      )}
      {strictest && strictest.k > 1 && (
        <span>
          pass^{strictest.k} {percent(strictest.value)}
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
      <Loaded from={read}>{(results) => <Grid results={results} />}</Loaded>
    </Page>
  );
}
