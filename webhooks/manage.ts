import type { RouterContext } from '@koa/router';
import { automationPath, githubPath, locationAt, urlAt } from '../api/automations/addresses.ts';
import type { managementRoutes } from '../api/automations/routes.ts';
import { missingSetting, newAccountSchema } from '../api/automations/schema.ts';
import type { AutomationView, RunView } from '../api/automations/views.ts';
import { ApiError, backlogFull } from '../api/errors.ts';
import type { ResponseOf } from '../api/route.ts';
import type { Handler } from '../api/router.ts';
import { newSecret } from '../lib/secrets.ts';
import { type Account, createAccount, rotateAccountToken, setGithubSecret } from '../store/automations/accounts.ts';
import {
  type Automation,
  type AutomationSettings,
  deleteAutomation,
  listAutomations,
  readOwnAutomation,
} from '../store/automations/automations.ts';
import { listDeliveries } from '../store/automations/deliveries.ts';
import { dismissFailures } from '../store/automations/failures.ts';
import { readFileContent } from '../store/automations/files.ts';
import { newRun, type RunContent } from '../store/automations/queue.ts';
import { cancelRun, listRuns, readPayload, readRun } from '../store/automations/runs.ts';
import { PAYLOAD_DAYS } from '../store/automations/syncs.ts';
import { announceRun } from '../store/automations/topics.ts';
import { type Queryable, transaction } from '../store/database.ts';
import { idempotencyKey } from './call.ts';
import type { Parts } from './context.ts';
import {
  checkNames,
  managedByConfig,
  rotationRefusal,
  type Saved,
  save,
  withChange,
  withDefaults,
} from './settings.ts';
import { trySample } from './trial.ts';
import { viewsOf } from './views.ts';

type Routes = typeof managementRoutes;

export interface Caller {
  ctx: RouterContext;
  account: Account;
}

type Handlers = { [Name in keyof Routes]: Handler<Routes[Name], Caller> };

export function managementHandlers(parts: Parts): Handlers {
  const { db, bus, vault, dispatcher, publicUrl } = parts;

  const view = async (automation: Automation): Promise<AutomationView> =>
    (await viewsOf(parts, [automation]))[0] as AutomationView;

  /** With `tx`, the automation stays as it is until the transaction ends. */
  async function own({ ctx, account }: Caller, tx?: Queryable): Promise<Automation> {
    const automation = await readOwnAutomation(tx ?? db, account.id, ctx.params.id as string, { lock: Boolean(tx) });
    if (!automation) throw new ApiError('not-found', 'there is no such automation');
    return automation;
  }

  async function ownRun(caller: Caller, runId = caller.ctx.params.runId as string): Promise<RunView> {
    const run = await readRun(db, (await own(caller)).id, runId);
    if (!run) throw new ApiError('not-found', 'there is no such run');
    return run;
  }

  async function commit(work: (tx: Queryable) => Promise<Saved>): Promise<ResponseOf<Routes['createAutomation']>> {
    const { automation, webhookSecret } = await transaction(db, work);
    if (automation.waiting > 0) dispatcher.wake(automation.id);
    parts.syncSoon();
    return { automation: await view(automation), webhookSecret };
  }

  const change = (caller: Caller, edit: (before: Automation) => AutomationSettings) =>
    commit(async (tx) => {
      const before = await own(caller, tx);
      return save(tx, vault, edit(before), before);
    });

  async function queue(caller: Caller, content: RunContent): Promise<ResponseOf<Routes['runAutomation']>> {
    const automation = await own(caller);
    if (automation.paused) throw new ApiError('paused', 'the automation is paused');
    const key = idempotencyKey(caller.ctx);
    // No header holds a line break, so this is never a webhook's key.
    const run = newRun(automation.id, key && `${content.replayOf ?? 'manual'}\n${key}`, content);
    const { outcome } = await dispatcher.accept(automation, run);
    if (outcome === 'stale') return queue(caller, content);
    if (outcome === 'backlog-full') throw backlogFull();
    caller.ctx.set('Location', locationAt(publicUrl(), `${automationPath(automation.id)}/runs/${run.id}`));
    return { queued: outcome === 'queued' ? 1 : 0, run: await ownRun(caller, run.id) };
  }

  return {
    async createAccount({ body: { name } }) {
      const token = await createAccount(db, name);
      if (!token) throw new ApiError('name-taken', `there is an account named '${name}' already`);
      return { name, token };
    },
    async rotateAccountToken({ ctx }) {
      const name = ctx.params.name as string;
      const token = newAccountSchema.safeParse({ name }).success && (await rotateAccountToken(db, name));
      if (!token) throw new ApiError('not-found', 'there is no such account with a bearer of its own');
      return { name, token };
    },
    async createAutomation({ account, body }) {
      await checkNames(parts, account, body);
      return commit((tx) => save(tx, vault, withDefaults(account.id, body)));
    },
    async listAutomations({ account, query }) {
      const { limit } = query;
      const found = await listAutomations(db, account.id, { ...query, limit: limit + 1 });
      const next = found.length > limit ? String(found[limit - 1]?.seq) : null;
      const receivers = Object.values(parts.receivers()).map(({ prefix }) => prefix);
      return {
        automations: await viewsOf(parts, found.slice(0, limit)),
        next,
        agents: Object.keys(parts.agents()),
        receivers,
      };
    },
    getAutomation: async (caller) => ({ automation: await view(await own(caller)) }),
    tryAutomation: async ({ body, ...caller }) => trySample(parts, await own(caller), body),
    async dismissFailures(caller) {
      const automation = await own(caller);
      await dismissFailures(db, automation.id);
      return { automation: await view(automation) };
    },
    async updateAutomation({ body, ...caller }) {
      // A task is judged with its env, whichever of the two changes.
      const { env, task } = 'env' in body || 'task' in body ? withChange(await own(caller), body) : body;
      await checkNames(parts, caller.account, { ...body, env, task });
      return change(caller, (before) => {
        const onlyPauses = Object.keys(body).every((key) => key === 'paused');
        if (before.origin === 'config' && !onlyPauses) throw managedByConfig();
        const after = withChange(before, body);
        const missing = missingSetting(after);
        if (missing) throw new ApiError('invalid-request', missing.join(' '));
        // Once edited, a retired automation is the account's own.
        return { ...after, origin: onlyPauses ? before.origin : 'api' };
      });
    },
    async deleteAutomation(caller) {
      await transaction(db, async (tx) => {
        const { id, origin } = await own(caller, tx);
        if (origin === 'config') throw managedByConfig();
        await deleteAutomation(tx, id);
      });
      parts.syncSoon();
    },
    rotateWebhookSecret: (caller) =>
      change(caller, (before) => {
        const refusal = rotationRefusal(before);
        if (refusal) throw refusal;
        return { ...before, secretGeneration: before.secretGeneration + 1 };
      }),
    async rotateGithubSecret({ account: { id } }) {
      const webhookSecret = newSecret();
      await setGithubSecret(db, id, vault.seal(webhookSecret, id), true);
      return { webhookUrl: urlAt(publicUrl(), githubPath(id)), webhookSecret };
    },
    async listDeliveries(caller) {
      const { id, accountId, trigger } = await own(caller);
      return { deliveries: await listDeliveries(db, trigger.type === 'github' ? [id, accountId] : [id]) };
    },
    runAutomation: (caller) => queue(caller, { cause: 'manual' }),
    async listRuns({ query, ...caller }) {
      const { limit } = query;
      const runs = await listRuns(db, (await own(caller)).id, { ...query, limit: limit + 1 });
      return { runs: runs.slice(0, limit), next: runs.length > limit ? String(runs[limit - 1]?.number) : null };
    },
    getRun: async (caller) => ({ run: await ownRun(caller) }),
    async getRunFile(caller) {
      const { id, files } = await ownRun(caller);
      const file = files.find(({ number }) => String(number) === caller.ctx.params.number);
      const content = file && (await readFileContent(db, id, file.number));
      if (!file || !content) throw new ApiError('not-found', 'the run has no such file');
      return { file: { ...file, base64: content.toString('base64') } };
    },
    async cancelRun(caller) {
      const { automationId, id } = await ownRun(caller);
      await cancelRun(db, automationId, id);
      const run = await ownRun(caller);
      if (!run.cancelRequested) throw new ApiError('run-finished', `the run has ${run.status} already`);
      announceRun(bus, run);
      return { run };
    },
    async replayRun(caller) {
      const { id, cause, payloadBytes } = await ownRun(caller);
      const payload = await readPayload(db, id);
      if (payloadBytes !== null && !payload) {
        throw new ApiError('payload-pruned', `a payload is kept for ${PAYLOAD_DAYS} days after its run ends`);
      }
      return queue(caller, { cause, payload, bytes: payloadBytes ?? undefined, replayOf: id });
    },
  };
}
