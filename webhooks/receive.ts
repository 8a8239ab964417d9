import type { RouterContext } from '@koa/router';
import { LRUCache } from 'lru-cache';
import { locationAt, webhookRunPath } from '../api/automations/addresses.ts';
import { compileFilter, type Judge } from '../api/automations/filter.ts';
import { webhookRoutes } from '../api/automations/routes.ts';
import type { RunView, SharedRunView } from '../api/automations/views.ts';
import { ApiError, backlogFull } from '../api/errors.ts';
import { batchedById } from '../lib/batches.ts';
import { parseOrRefuse } from '../lib/issues.ts';
import { sha256 } from '../lib/secrets.ts';
import { readAccounts } from '../store/automations/accounts.ts';
import { type Automation, readAutomations } from '../store/automations/automations.ts';
import { recordDelivery } from '../store/automations/deliveries.ts';
import { isId } from '../store/automations/ids.ts';
import { newRun } from '../store/automations/queue.ts';
import { readRun } from '../store/automations/runs.ts';
import { runTopic } from '../store/automations/topics.ts';
import { type Admitted, admissionOf, type Guard, noRun, sendAway, type TurnedAway, tally } from './admission.ts';
import { idempotencyKey, presentedSecret } from './call.ts';
import { contentOf, payloadOf, type Target } from './content.ts';
import type { Parts } from './context.ts';
import { senders } from './senders/index.ts';

/** What a call needs of its automation. Every use of it is checked against `version` in Postgres. */
interface Hook extends Pick<Automation, 'id' | 'version' | 'paused'>, Target {
  guard: Guard;
  judge?: Judge;
}

export interface Receiver {
  /** Gives the outcome, for the metric. */
  callWebhook(ctx: RouterContext): Promise<string>;
  getWebhookRun(input: { ctx: RouterContext }): Promise<{ run: SharedRunView }>;
}

export function createReceiver({ db, bus, vault, dispatcher, refusals, agents, publicUrl }: Parts): Receiver {
  const hooks = new LRUCache<string, Hook>({ max: 10_000 });
  const readAutomation = batchedById((ids) => readAutomations(db, ids));
  const readAccount = batchedById((ids) => readAccounts(db, ids));

  async function loadHook(id: string): Promise<Hook> {
    const automation = isId(id) ? await readAutomation(id) : undefined;
    if (automation?.trigger.type !== 'webhook') {
      hooks.delete(id);
      throw new ApiError('invalid-token');
    }
    const { version, paused, secretHash, signingSecret, trigger, prompt, agent, env } = automation;
    const cached = hooks.get(id);
    if (cached?.version === version) return cached;
    const guard: Guard = trigger.sender
      ? { sender: senders[trigger.sender], secret: signingSecret && vault.open(signingSecret, id) }
      : { secretHash };
    const hook = {
      ...{ id, version, paused, trigger, prompt, agent, env },
      guard,
      judge: trigger.filter && compileFilter(trigger.filter),
    };
    hooks.set(id, hook);
    return hook;
  }

  async function secretHashOf({ trigger, accountId, secretHash }: Automation): Promise<Buffer | null> {
    if (trigger.type !== 'github') return secretHash;
    const sealed = (await readAccount(accountId))?.githubSecret;
    return sealed ? sha256(vault.open(sealed, accountId)) : null;
  }

  function screen(hook: Hook, admitted: Admitted): Admitted | TurnedAway {
    const { call } = admitted;
    if (hook.paused) return noRun('paused', call);
    const miss = hook.judge?.({ body: call.json, headers: call.headers });
    return miss ? noRun('filtered', call, miss) : admitted;
  }

  /** Undefined if the hook proved out of date, in which case nothing was stored. */
  async function settle(ctx: RouterContext, hook: Hook, verdict: Admitted | TurnedAway): Promise<string | undefined> {
    if ('delivery' in verdict) {
      return (await recordDelivery(db, hook, verdict.delivery)) ? sendAway(ctx, verdict) : undefined;
    }
    const { call, secret } = verdict;
    const { sender } = hook.guard;
    const content = contentOf(hook, agents(), call, payloadOf(call, secret));
    const run = newRun(hook.id, sender?.deliveryId(call) || idempotencyKey(ctx), content);
    const { outcome, runId } = await dispatcher.accept(hook, run);
    if (outcome === 'stale') return undefined;
    if (runId === null) throw backlogFull();
    ctx.status = sender?.status ?? 202;
    ctx.set('Location', locationAt(publicUrl(), webhookRunPath(hook.id, runId)));
    ctx.body = tally([outcome]);
    return outcome;
  }

  return {
    async callWebhook(ctx) {
      const id = ctx.params.id as string;
      const admit = admissionOf(ctx);
      for (let cached = hooks.get(id); ; cached = undefined) {
        const hook = cached ?? (await loadHook(id));
        const verdict = await admit(hook.guard);
        if ('cause' in verdict) {
          // A secret that the cached hook doesn't know may be a new one.
          if (cached) continue;
          refusals.count(id, verdict.cause);
          throw verdict.answer ?? new ApiError('invalid-token');
        }
        const outcome = await settle(ctx, hook, 'call' in verdict ? screen(hook, verdict) : verdict);
        if (!outcome) continue;
        if ('call' in verdict && hook.guard.sender?.wantsSilence?.(verdict.call)) {
          ctx.status = 200;
          ctx.body = '';
          ctx.type = 'text';
        }
        return outcome;
      }
    },

    async getWebhookRun({ ctx }) {
      const { id, runId } = ctx.params as { id: string; runId: string };
      const automation = isId(id) ? await readAutomation(id) : undefined;
      if (!automation || !presentedSecret(ctx, await secretHashOf(automation))) throw new ApiError('invalid-token');
      const deadline = Date.now() + parseOrRefuse(webhookRoutes.getWebhookRun.query, ctx.query).wait * 1000;
      for (;;) {
        const run = await readRun(db, id, runId);
        if (!run) throw new ApiError('not-found', 'there is no such run');
        if (run.finishedAt || Date.now() >= deadline || !ctx.writable)
          return { run: sharedView(run, automation.shareResult) };
        await bus.next(runTopic(runId), Math.min(deadline - Date.now(), 1000));
      }
    },
  };
}

function sharedView(run: RunView, shareResult: boolean): SharedRunView {
  const { id, status, createdAt, startedAt, finishedAt, result, resultTruncated, error } = run;
  const shared = shareResult ? { result, resultTruncated, error } : { error: error && { code: error.code } };
  return { id, status, createdAt, startedAt, finishedAt, ...shared };
}
