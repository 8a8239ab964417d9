import type { ComponentChildren } from 'preact';
import { useEffect, useErrorBoundary, useRef } from 'preact/hooks';
import { CONFIG_ENV, type ResultOf } from './api.ts';
import { AutomationPage } from './automations/automation-page.tsx';
import { AutomationList } from './automations/list.tsx';
import { EnvPage } from './envs/env-page.tsx';
import { EnvList } from './envs/list.tsx';
import { EpisodePage } from './episodes/episode-page.tsx';
import { EvaluationList, EvaluationPage } from './episodes/evaluations.tsx';
import { EpisodeList } from './episodes/list.tsx';
import { count, plural } from './format.ts';
import { Health } from './health.tsx';
import { useGet } from './resource.ts';
import { href, route, withParams } from './route.ts';
import { session, signOut } from './session.ts';
import { SignIn } from './sign-in.tsx';
import { Icon, type IconName } from './ui/icon.tsx';
import { Notices } from './ui/notices.tsx';
import { Badge, Page } from './ui/page.tsx';
import { Empty, Failure } from './ui/states.tsx';

const HOME = ['envs', CONFIG_ENV];
const ENVS_IN_SIDEBAR = 8;

function Content({ segments: [section, id, tab] }: { segments: string[] }) {
  const [error] = useErrorBoundary();
  if (error) return <Failure message={`This page could not be drawn: ${error.message}`} />;
  if (section === 'envs' && id) return <EnvPage id={id} tab={tab} />;
  if (section === 'episodes') return id ? <EpisodePage id={id} /> : <EpisodeList />;
  if (section === 'evaluations') return id ? <EvaluationPage id={id} /> : <EvaluationList />;
  if (section === 'automations') return id ? <AutomationPage id={id} /> : <AutomationList />;
  if (section === 'envs' || section === 'rollouts') {
    return (
      <Page title={section === 'envs' ? 'Envs' : 'Rollouts'}>
        <EnvList kind={section === 'envs' ? 'env' : 'rollout'} />
      </Page>
    );
  }
  return (
    <Page title="Not found">
      <Empty title="There is no page at this address">
        <a href={href('envs')}>See the envs</a>
      </Empty>
    </Page>
  );
}

/** Leads to those of a list that have a problem, if any has. */
function ProblemCount({ noun, total }: { noun: string; total: number }) {
  if (total === 0) return null;
  const label = `${plural(total, noun)} with problems`;
  return (
    <a class="count" href={withParams(href(`${noun}s`), { show: 'failed' })} aria-label={label} title={label}>
      <Badge tone="failed">{count(total)}</Badge>
    </a>
  );
}

function WithProblems({ kind }: { kind: 'env' | 'rollout' }) {
  const { data } = useGet<ResultOf<'listEnvs'>>('/api/envs', 5000, { kind, failed: 'true', limit: 1 });
  return <ProblemCount noun={kind} total={data?.total ?? 0} />;
}

function FailingAutomations() {
  const { data } = useGet<ResultOf<'listAutomations'>>('/api/automations', 10_000, { failing: 'true', limit: 100 });
  return <ProblemCount noun="automation" total={data?.automations.length ?? 0} />;
}

function Sidebar({ segments: [section, id] }: { segments: string[] }) {
  const { data } = useGet<ResultOf<'listEnvs'>>('/api/envs', 10_000, { kind: 'env', limit: ENVS_IN_SIDEBAR });
  const link = (to: string, icon: IconName, text: ComponentChildren, isCurrent: boolean) => (
    <a href={href(to)} aria-current={section === to && isCurrent ? 'page' : undefined}>
      <Icon name={icon} />
      {text}
    </a>
  );
  return (
    <nav class="sidebar" aria-label="Main">
      <a class="brand" href="#/">
        <img src="icon.svg" alt="" width="26" height="26" />
        Stagecue
      </a>
      <div>
        {link('envs', 'box', 'Envs', !id)}
        <WithProblems kind="env" />
      </div>
      {data?.envs.map((env) => (
        <a
          key={env.id}
          class="nested"
          href={href('envs', env.id)}
          aria-current={section === 'envs' && id === env.id ? 'page' : undefined}
        >
          {env.id}
        </a>
      ))}
      <div>
        {link('rollouts', 'branch', 'Rollouts', true)}
        <WithProblems kind="rollout" />
      </div>
      {link('episodes', 'tick', 'Episodes', true)}
      {link('evaluations', 'grid', 'Evaluations', true)}
      <div>
        {link('automations', 'bolt', 'Automations', true)}
        <FailingAutomations />
      </div>
      <button type="button" onClick={() => signOut()}>
        <Icon name="exit" />
        Sign out
      </button>
    </nav>
  );
}

function Shell() {
  const given = route.use();
  const segments = given.length > 0 ? given : HOME;
  const page = href(...segments.slice(0, 2));
  const main = useRef<HTMLElement>(null);
  // The keyboard carries on from the new page, not from the link that led to it.
  useEffect(() => main.current?.focus(), [page]);
  return (
    <div class="shell">
      <Sidebar segments={segments} />
      <main ref={main} tabIndex={-1}>
        <Health />
        <Content key={page} segments={segments} />
      </main>
      <Notices />
    </div>
  );
}

export function App() {
  const { token, problem } = session.use();
  return token ? <Shell /> : <SignIn problem={problem} />;
}
