import { randomBytes, randomUUID } from 'node:crypto';
import { githubPath, urlAt, webhookUrl } from '../api/automations/addresses.ts';
import { DEFAULT_KEEP_DAYS, DEFAULT_LIMITS, SECRET_ISSUERS } from '../api/automations/names.ts';
import { receiverOf } from '../api/automations/receivers.ts';
import type { AutomationChange, NewAutomation } from '../api/automations/schema.ts';
import { ApiError } from '../api/errors.ts';
import { Refusal, sentence, suggestion } from '../lib/issues.ts';
import { newSecret, sha256 } from '../lib/secrets.ts';
import { type Account, setGithubSecret } from '../store/automations/accounts.ts';
import { type Automation, type AutomationSettings, saveAutomation } from '../store/automations/automations.ts';
import { requestSync } from '../store/automations/syncs.ts';
import type { Queryable } from '../store/database.ts';
import type { Parts } from './context.ts';
import type { Vault } from './vault.ts';

export interface Saved {
  automation: Automation;
  /** Set if saving made one. */
  webhookSecret: string | null;
}

const NO_SECRET = { secretHash: null, signingSecret: null, secretGiven: false } as const;

/** A config file's automation has a secret that can be made again, so that `up` can show it at each start. */
function makeSecret(vault: Vault, { id, origin, secretGeneration, trigger }: AutomationSettings): string {
  const bytes = origin === 'config' ? vault.derive(`webhook ${id} ${secretGeneration}`) : randomBytes(32);
  const isStandard = trigger.type === 'webhook' && trigger.sender === 'standard';
  return isStandard ? `whsec_${bytes.toString('base64')}` : bytes.toString('base64url');
}

const schemeOf = ({ trigger }: AutomationSettings): string | undefined =>
  trigger.type === 'webhook' ? (trigger.sender ?? 'bearer') : undefined;

export function withDefaults(accountId: string, given: NewAutomation): AutomationSettings {
  const { name, agent, trigger } = given;
  const defaults = { prompt: '', env: null, task: null, shareResult: false, onFinish: null, paused: false };
  const own = { id: randomUUID(), ...NO_SECRET, secretGeneration: 0, pausedByApi: false, origin: 'api' } as const;
  const blank = {
    ...own,
    ...defaults,
    accountId,
    name,
    agent,
    trigger,
    keepDays: DEFAULT_KEEP_DAYS,
    limits: DEFAULT_LIMITS,
  };
  const named = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  return { ...withChange(blank, named), pausedByApi: false };
}

export function withChange(before: AutomationSettings, change: AutomationChange): AutomationSettings {
  const { name, prompt, agent, trigger, env, task, shareResult, onFinish, keepDays, paused } = { ...before, ...change };
  const limits = { ...before.limits, ...change.limits };
  const pausedByApi = change.paused ?? before.pausedByApi;
  return {
    ...before,
    name,
    prompt,
    agent,
    trigger,
    env,
    task,
    shareResult,
    onFinish,
    keepDays,
    paused,
    pausedByApi,
    limits,
  };
}

export const managedByConfig = (what = 'this automation'): ApiError =>
  new ApiError('managed-by-config', `the config file defines ${what}; change it there`);

const issuerOf = ({ trigger }: AutomationSettings): string =>
  trigger.type === 'webhook' && trigger.sender ? SECRET_ISSUERS[trigger.sender] : 'us';

export const awaitsSecret = (settings: AutomationSettings): boolean =>
  issuerOf(settings) === 'sender' && !settings.secretGiven;

/** Why a secret of our making must not replace this one. */
export function rotationRefusal(settings: AutomationSettings): ApiError | undefined {
  const { trigger, origin, secretGiven } = settings;
  if (trigger.type !== 'webhook') return new ApiError('invalid-request', 'the trigger is not a webhook');
  const issuer = issuerOf(settings);
  if (origin === 'config' && (secretGiven || issuer === 'sender')) return managedByConfig('its signingSecret');
  if (issuer === 'us' || (issuer === 'either' && !secretGiven)) return undefined;
  const advice = "replace it there, and set the new one as the trigger's signingSecret";
  return new ApiError('invalid-request', `the sender issues this secret; ${advice}`);
}

/** Refuses an agent, receiver, env or task that does not exist, or that the account may not use. `at` leads to the automation. */
export async function checkNames(
  { agents, receivers, envs }: Parts,
  account: Account,
  { agent, onFinish, env, task }: AutomationChange,
  at: string[] = [],
): Promise<void> {
  const refusal = (key: string, reason: string): Refusal =>
    new Refusal(sentence([...at, key], reason), { path: [...at, key], reason });
  const known = Object.keys(agents());
  if (agent !== undefined && !known.includes(agent)) {
    throw refusal('agent', `names '${agent}', which is not among the config's agents${suggestion(agent, known)}`);
  }
  if (onFinish && !receiverOf(receivers(), onFinish.url)) {
    const listed = Object.values(receivers()).map(({ prefix }) => prefix);
    throw refusal(
      'onFinish',
      `must have a url under a prefix in the config's receivers (${listed.join(', ') || 'there are none'})`,
    );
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
    const needsOne = issued === undefined && (!isKept || origin === 'config');
    if (needsOne && issuerOf(wanted) === 'sender') Object.assign(settings, NO_SECRET);
    else if (needsOne) webhookSecret = makeSecret(vault, wanted);
    const secret = issued ?? webhookSecret;
    if (secret !== null) {
      settings.secretGiven = issued !== undefined;
      settings.secretHash = sha256(secret);
      settings.signingSecret = trigger.sender ? vault.seal(secret, id) : null;
    }
  } else {
    Object.assign(settings, NO_SECRET);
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
