import type { ConfiguredAutomations } from '../api/automations/schema.ts';
import { type Repeating, repeat } from '../lib/repeat.ts';
import { prunePayloads, pruneRuns, requestScheduleSyncs } from '../store/automations/syncs.ts';
import { QUEUE_TOPIC } from '../store/automations/topics.ts';
import { type AppliedAutomation, applyConfig } from './config.ts';
import type { Parts, WebhookOptions } from './context.ts';
import { createDispatcher } from './dispatcher.ts';
import { createMiddlewares, type Middlewares } from './middleware.ts';
import { countRefusals } from './refusals.ts';
import { syncAutomations } from './sync.ts';
import { openVault } from './vault.ts';

export type { AppliedAutomation } from './config.ts';

export interface Webhooks extends Middlewares {
  applyConfig(automations?: ConfiguredAutomations): Promise<AppliedAutomation[]>;
  stop(): Promise<void>;
}

export async function startWebhooks(options: WebhookOptions): Promise<Webhooks> {
  const { db, bus, log, secretKey } = options;
  await requestScheduleSyncs(db);
  const dispatcher = createDispatcher(options);
  const unsubscribe = bus.subscribe(QUEUE_TOPIC, dispatcher.wake);
  const syncs = repeat('bring schedules up to date', 2000, log, () => syncAutomations(options));
  const refusals = countRefusals(db, log);
  const pruning: Repeating = repeat('prune old runs', 60_000, log, async () => {
    if (!(await pruneRuns(db))) pruning.hurry();
  });
  const loops = [
    syncs,
    refusals,
    pruning,
    repeat('look for waiting runs', 1000, log, dispatcher.sweep),
    repeat('prune old payloads', 5000, log, () => prunePayloads(db)),
  ];
  const parts: Parts = {
    receivers: () => ({}),
    ...options,
    dispatcher,
    refusals,
    vault: openVault(secretKey, log),
    syncSoon: syncs.hurry,
  };
  return {
    ...createMiddlewares(parts),
    applyConfig: (automations) => applyConfig(parts, automations),
    async stop() {
      unsubscribe();
      await Promise.all(loops.map((loop) => loop.stop()));
    },
  };
}
