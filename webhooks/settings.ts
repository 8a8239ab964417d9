import { randomBytes, randomUUID } from 'node:crypto';
import { githubPath, urlAt, webhookUrl } from '../api/automations/addresses.ts';
import { type AutomationChange, DEFAULT_LIMITS, type NewAutomation } from '../api/automations/schema.ts';
import { ApiError } from '../api/errors.ts';
import { Refusal, sentence, suggestion } from '../lib/issues.ts';
import { newSecret, sha256 } from '../lib/secrets.ts';
import { type Account, setGithubSecret } from '../store/automations/accounts.ts';
import { type Automation, type AutomationSettings, saveAutomation } from '../store/automations/automations.ts';
import { requestSync } from '../store/automations/syncs.ts';
import type { Queryable } from '../store/database.ts';
import type { Parts } from './context.ts';
import { senders } from './senders/index.ts';
import type { Vault } from './vault.ts';

export interface Saved {
  automation: Automation;
  /** Set if saving made one. */
  webhookSecret: string | null;
}

/** A config file's automation has a secret that can be made again, so that `up` can show it at each start. */
function makeSecret(vault: Vault, { id, origin, secretGeneration, trigger }: AutomationSettings): string {
  const bytes = origin === 'config' ? vault.derive(`webhook ${id} ${secretGeneration}`) : randomBytes(32);
  const isStandard = trigger.type === 'webhook' && trigger.sender === 'standard';
  return isStandard ? `whsec_${bytes.toString('base64')}` : bytes.toString('base64url');
}

const schemeOf = ({ trigger }: AutomationSettings): string | undefined =>
  trigger.type === 'webhook' ? (trigger.sender ?? 'bearer') : undefined;

export function withDefaults(accountId: string, given: NewAutomation): AutomationSettings {
  const { name, prompt = '', agent, trigger, env = null, task = null, shareResult = false, paused = false } = given;
  const blank = {
    id: randomUUID(),
    secretHash: null,
    signingSecret: null,
    secretGeneration: 0,
    secretGiven: false,
    pausedByApi: false,
    origin: 'api',
  } as const;
  const limits = { ...DEFAULT_LIMITS, ...given.limits };
  return { ...blank, accountId, name, prompt, agent, trigger, env, task, shareResult, paused, limits };
}

export function withChange(before: AutomationSettings, change: AutomationChange): AutomationSettings {
  const { name, prompt, agent, trigger, env, task, shareResult, paused } = { ...before, ...change };
  const limits = { ...before.limits, ...change.limits };
  const pausedByApi = change.paused ?? before.pausedByApi;
  return { ...before, name, prompt, agent, trigger, env, task, shareResult, paused, pausedByApi, limits };
}

export const managedByConfig = (what = 'this automation'): ApiError =>
  new ApiError('managed-by-config', `the config file defines ${what}; change it there`);

/** Why a secret of our making must not replace this one. */
export function rotationRefusal({ trigger, origin, secretGiven }: AutomationSettings): ApiError | undefined {
  if (trigger.type !== 'webhook') return new ApiError('invalid-request', 'the trigger is not a webhook');
  const issuer = trigger.sender ? senders[trigger.sender].secretIssuer : 'us';
  if (origin === 'config' && (secretGiven || issuer === 'sender')) return managedByConfig('its signingSecret');
  if (issuer === 'us' || (issuer === 'either' && !secretGiven)) return undefined;
  const advice = "replace it there, and set the new one as the trigger's signingSecret";
  return new ApiError('invalid-request', `the sender issues this secret; ${advice}`);
}

/** Refuses an agent, env or task that does not exist, or that the account may not use. `at` leads to the automation. */
export async function checkNames(
  { agents, envs }: Parts,
  account: Account,
  { agent, env, task }: AutomationChange,
  at: string[] = [],
): Promise<void> {
  const refusal = (key: string, reason: string): Refusal =>
    new Refusal(sentence([...at, key], reason), { path: [...at, key], reason });
  const known = Object.keys(agents());
  if (agent !== undefined && !known.includes(agent)) {
    throw refusal('agent', `names '${agent}', which is not among the config's agents${suggestion(agent, known)}`);
  }
  if (typeof env !== 'string') return;
  if (!account.isOperator) throw new ApiError('forbidden', "only the operator's account may name an env");
  if (!(await envs.exists(env))) throw refusal('env', `names '${env}', which is not an env`);
  if (typeof task !== 'string') return;
  const [first] = await envs.taskIds(env, [task]).catch((error) => {
    throw error instanceof Refusal ? refusal('task', `cannot be used: ${error.message}`) : error;
  });
  if (first !== task) throw refusal('task', `has variants; name one of them, such as '${first}'`);
}

/** Stores the settings, with a new secret if they have a new way of checking calls or a new `secretGeneration`. */
export async function save(
  tx: Queryable,
  vault: Vault,
  wanted: AutomationSettings,
  before?: Automation,
): Promise<Saved> {
  const { id, accountId, trigger, origin, secretGeneration } = wanted;
  const settings = { ...wanted };
  let webhookSecret: string | null = null;

  if (trigger.type === 'webhook') {
    const { signingSecret: issued, ...shown } = trigger;
    settings.trigger = shown;
    const isKept = before && schemeOf(before) === schemeOf(wanted) && before.secretGeneration === secretGeneration;
    if (issued === undefined && (!isKept || origin === 'config')) webhookSecret = makeSecret(vault, wanted);
    const secret = issued ?? webhookSecret;
    if (secret !== null) {
      settings.secretGiven = issued !== undefined;
      settings.secretHash = sha256(secret);
      settings.signingSecret = trigger.sender ? vault.seal(secret, id) : null;
    }
  } else {
    Object.assign(settings, { secretHash: null, signingSecret: null, secretGiven: false });
  }
  if (trigger.type === 'github') {
    const secret = newSecret();
    if (await setGithubSecret(tx, accountId, vault.seal(secret, accountId), false)) webhookSecret = secret;
  }
  const automation = await saveAutomation(tx, settings);
  if (trigger.type === 'schedule' || before?.trigger.type === 'schedule') await requestSync(tx, id);
  return { automation, webhookSecret };
}

export function addressOf({ id, accountId, trigger }: AutomationSettings, baseUrl: string): string | null {
  if (trigger.type === 'webhook') return webhookUrl(baseUrl, id);
  return trigger.type === 'github' ? urlAt(baseUrl, githubPath(accountId)) : null;
}
