import { type RecordChange, recordChanges } from '../../../api/record-changes.ts';
import type { EnvDetail, SiteReport } from '../../../api/shapes.ts';
import { shorten } from '../../../triggers/labels.ts';
import { path, type ResultOf } from '../api.ts';
import { asText, plural } from '../format.ts';
import { useGet } from '../resource.ts';
import { Badge, Card } from '../ui/page.tsx';
import { useSome } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { Problems } from './problems.tsx';

const MAX_VALUE_CHARS = 1000;

const Change = ({ change: { collection, id, kind, by, deeds, fields } }: { change: RecordChange }) => (
  <article class="change">
    <header class="cluster">
      <h3 class="mono">
        {collection} {id !== undefined && asText(id)}
      </h3>
      <Badge>{kind}</Badge>
      {by.length > 0 && <span class="muted">by</span>}
      {by.map((actor) => (
        <Badge key={actor}>{actor}</Badge>
      ))}
    </header>
    {deeds.length > 0 && <p class="muted">{deeds.join('; ')}</p>}
    <dl class="mono">
      {fields.map(({ name, before, after, by: writer }) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>
            {before && <del>{shorten(before, MAX_VALUE_CHARS)}</del>}
            {before && after && ' → '}
            {after && <ins>{shorten(after, MAX_VALUE_CHARS)}</ins>} {writer && <Badge>{writer}</Badge>}
          </dd>
        </div>
      ))}
    </dl>
  </article>
);

export function Site({ name, report }: { name: string; report: SiteReport }) {
  const changes = recordChanges(report);
  const [shown, more] = useSome(changes);
  const total = changes.length > 0 && <span class="muted last">{plural(changes.length, 'record')}</span>;
  return (
    <Card title={name} aside={total}>
      {changes.length === 0 && (
        <Empty
          title={report.state_diff ? 'Nothing has changed since the start' : 'This site did not report its state'}
        />
      )}
      {shown.map((change, index) => (
        <Change key={index} change={change} />
      ))}
      {more}
    </Card>
  );
}

export function Sites({ env }: { env: EnvDetail }) {
  const state = useGet<ResultOf<'sites'>>(path`/envs/${env.id}/sites`, 3000);
  return (
    <Loaded from={state}>
      {({ sites, problems }) => (
        <>
          <Problems problems={problems} />
          {Object.keys(sites).length === 0 && <Empty title="This env has no sites" />}
          {Object.entries(sites).map(([name, report]) => (
            <Site key={name} name={name} report={report} />
          ))}
        </>
      )}
    </Loaded>
  );
}
