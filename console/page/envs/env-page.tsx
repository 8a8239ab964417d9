import type { EnvDetail, EnvStatus } from '../../../api/shapes.ts';
import { shorten } from '../../../triggers/labels.ts';
import { path } from '../api.ts';
import { duration } from '../format.ts';
import { useGet } from '../resource.ts';
import { href } from '../route.ts';
import { Timeline } from '../timeline/timeline.tsx';
import { ExternalLink, WorkflowLink } from '../ui/links.tsx';
import { Badge, Page } from '../ui/page.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { EnvActions } from './actions.tsx';
import { Clock } from './clock.tsx';
import { EndedRollout, EnvList, rolloutIdIn } from './list.tsx';
import { ProblemCount, Problems } from './problems.tsx';
import { Sites } from './sites.tsx';
import { Triggers } from './triggers.tsx';

const MAX_LISTED_CHARS = 200;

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

const Warnings = ({ env, status: { resetting, outdated_triggers } }: { env: EnvDetail; status: EnvStatus }) => (
  <>
    {resetting && (
      <p class="caution">A reset is under way. It ends once no action is running and the sites are restored.</p>
    )}
    {outdated_triggers.length > 0 && (
      <p class="caution">
        This rollout does not have the triggers that {env.parent} has now. It differs in{' '}
        {shorten(outdated_triggers.join(', '), MAX_LISTED_CHARS)}. A rollout keeps those that it was made with, so make
        a new one.
      </p>
    )}
  </>
);

function Tabs({ env, status, tab }: { env: EnvDetail; status?: EnvStatus; tab?: string }) {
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
      <View env={env} status={status} />
    </>
  );
}

export function EnvPage({ id, tab }: { id: string; tab?: string }) {
  const detail = useGet<EnvDetail>(path`/api/envs/${id}`, 5000);
  const env = detail.data;
  const status = useGet<EnvStatus>(path`/api/envs/${id}/status`, 1000).data;
  // A reset cuts fires short, and forgets that with all other problems when it ends.
  const problems = status && !status.resetting ? status.problems : [];
  return (
    <Page
      title={id}
      badge={
        env && (
          <>
            <Badge>{env.parent ? 'rollout' : 'env'}</Badge>
            <ProblemCount count={problems.length} />
          </>
        )
      }
      facts={env && <Facts env={env} />}
      actions={env && <EnvActions env={env} status={status} />}
    >
      {/* With data at hand, the open view reports a failure. */}
      <Loaded from={env ? { data: env } : detail}>
        {(loaded) => (
          <>
            {status && <Warnings env={loaded} status={status} />}
            <Problems problems={problems} envId={id} />
            <Clock id={id} />
            <Tabs env={loaded} status={status} tab={tab} />
          </>
        )}
      </Loaded>
      {detail.error?.status === 404 && rolloutIdIn(id) && (
        <Empty title="This rollout is gone">
          <EndedRollout id={id} />
        </Empty>
      )}
    </Page>
  );
}
