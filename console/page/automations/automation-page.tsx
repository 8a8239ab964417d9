import { useState } from 'preact/hooks';
import type { AutomationView, RunView } from '../../../api/automations/views.ts';
import { path, type ResultOf, send } from '../api.ts';
import { count } from '../format.ts';
import { useGet } from '../resource.ts';
import { go, href } from '../route.ts';
import { ActionButton, FormButton } from '../ui/buttons.tsx';
import { Badge, Card, Page } from '../ui/page.tsx';
import { Loaded } from '../ui/states.tsx';
import { Address, SecretDialog } from './address.tsx';
import { Deliveries } from './deliveries.tsx';
import { triggerText } from './describe.ts';
import { Runs } from './runs.tsx';

type Props = { automation: AutomationView };

function Rotate({ automation }: Props) {
  const [secret, setSecret] = useState<string | null>(null);
  const isShared = automation.trigger.type === 'github';
  const target = isShared ? '/api/automations/github-secret' : path`/api/automations/${automation.id}/webhook-secret`;
  const rotate = async () => setSecret((await send<ResultOf<'rotateWebhookSecret'>>('POST', target)).webhookSecret);
  return (
    <span class="last">
      <FormButton text="Rotate secret" title="Rotate the secret?" submit="Rotate" isDangerous onSubmit={rotate}>
        <p>
          The old secret stops working at once{isShared && ', for every GitHub automation of this account'}. Senders are
          refused until they have the new one.
        </p>
      </FormButton>
      {secret && <SecretDialog automation={automation} secret={secret} onClose={() => setSecret(null)} />}
    </span>
  );
}

function Actions({ automation: { id, name, paused, managed } }: Props) {
  const own = path`/api/automations/${id}`;
  const run = async () => `Queued run ${(await send<{ run: RunView }>('POST', `${own}/run`)).run.number}.`;
  async function remove(): Promise<string> {
    await send('DELETE', own);
    go('automations');
    return `Deleted ${name}.`;
  }
  return (
    <>
      <ActionButton work={run}>Run now</ActionButton>
      <ActionButton work={() => send('PATCH', own, { paused: !paused })}>{paused ? 'Resume' : 'Pause'}</ActionButton>
      {!managed && (
        <FormButton text="Delete" title={`Delete ${name}?`} submit="Delete" isDangerous onSubmit={remove}>
          <p>Its address stops working, and its run history goes with it.</p>
        </FormButton>
      )}
    </>
  );
}

const Facts = ({ automation: { trigger, agent, env, limits, managed } }: Props) => (
  <>
    <span>{triggerText(trigger)}</span>
    <span>Agent {agent}</span>
    {env && (
      <span>
        In a rollout of <a href={href('envs', env)}>{env}</a>
      </span>
    )}
    <span>
      {limits.concurrency} at once, {count(limits.perHour)} an hour
    </span>
    {managed && <span>From the config file</span>}
  </>
);

const Details = ({ automation }: Props) => (
  <>
    <div class="columns">
      {automation.webhookUrl && (
        <Card title="Webhook" aside={automation.rotatable && <Rotate automation={automation} />}>
          <div class="stack padded">
            <Address automation={automation} />
          </div>
        </Card>
      )}
      <Card title="Prompt">
        <p class="prompt lines padded">{automation.prompt}</p>
      </Card>
    </div>
    <Runs id={automation.id} />
    <Deliveries id={automation.id} />
  </>
);

export function AutomationPage({ id }: { id: string }) {
  const found = useGet<ResultOf<'getAutomation'>>(path`/api/automations/${id}`, 3000);
  const automation = found.data?.automation;
  return (
    <Page
      title={automation?.name ?? 'Automation'}
      badge={automation && <Badge>{automation.paused ? 'paused' : 'active'}</Badge>}
      facts={automation && <Facts automation={automation} />}
      actions={automation && <Actions automation={automation} />}
    >
      {/* With data at hand, the run history reports a failure. */}
      <Loaded from={automation ? { data: found.data } : found}>{(loaded) => <Details {...loaded} />}</Loaded>
    </Page>
  );
}
