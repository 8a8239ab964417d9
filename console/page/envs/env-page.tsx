import type { EnvDetail } from '../../../api/shapes.ts';
import { path } from '../api.ts';
import { duration } from '../format.ts';
import { useGet } from '../resource.ts';
import { href } from '../route.ts';
import { Timeline } from '../timeline/timeline.tsx';
import { ExternalLink, WorkflowLink } from '../ui/links.tsx';
import { Badge, Page } from '../ui/page.tsx';
import { Loaded } from '../ui/states.tsx';
import { EnvActions } from './actions.tsx';
import { Clock } from './clock.tsx';
import { EnvList } from './list.tsx';
import { Sites } from './sites.tsx';
import { Triggers } from './triggers.tsx';

const TABS = {
  timeline: { text: 'Timeline', View: Timeline },
  triggers: { text: 'Triggers', View: Triggers },
  sites: { text: 'Site state', View: Sites },
  rollouts: { text: 'Rollouts', View: ({ env }: { env: EnvDetail }) => <EnvList kind="rollout" parent={env.id} /> },
};

const Facts = ({ env }: { env: EnvDetail }) => (
  <>
    {env.parent && (
      <span>
        Copy of <a href={href('envs', env.parent)}>{env.parent}</a>
      </span>
    )}
    {env.role && <span>Role {env.role}</span>}
    {env.ttl_seconds && <span>Expires after {duration(env.ttl_seconds * 1000)} idle</span>}
    {env.shared?.length ? <span class="warning">Shares state of {env.shared.join(', ')}</span> : null}
    {Object.entries(env.visit).map(([app, url]) => (
      <ExternalLink key={app} to={url}>
        Open {app}
      </ExternalLink>
    ))}
    <WorkflowLink id={env.workflow_id} />
  </>
);

function Tabs({ env, tab }: { env: EnvDetail; tab?: string }) {
  const tabs = Object.entries(TABS).filter(([name]) => name !== 'rollouts' || !env.parent);
  const [current, { View }] = tabs.find(([name]) => name === tab) ?? ['timeline', TABS.timeline];
  return (
    <>
      <nav class="tabs" aria-label="Views of this env">
        {tabs.map(([name, { text }]) => (
          <a key={name} href={href('envs', env.id, name)} aria-current={name === current ? 'page' : undefined}>
            {text}
          </a>
        ))}
      </nav>
      <View env={env} />
    </>
  );
}

export function EnvPage({ id, tab }: { id: string; tab?: string }) {
  const detail = useGet<EnvDetail>(path`/api/envs/${id}`, 5000);
  const env = detail.data;
  return (
    <Page
      title={id}
      badge={env && <Badge>{env.parent ? 'rollout' : 'env'}</Badge>}
      facts={env && <Facts env={env} />}
      actions={env && <EnvActions env={env} />}
    >
      {/* With data at hand, the open view reports a failure. */}
      <Loaded from={env ? { data: env } : detail}>
        {(loaded) => (
          <>
            <Clock id={id} />
            <Tabs env={loaded} tab={tab} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
