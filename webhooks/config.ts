import type { ConfiguredAutomations } from '../api/automations/schema.ts';
import { readOperator } from '../store/automations/accounts.ts';
import { type Automation, deleteAutomation, lockConfigured } from '../store/automations/automations.ts';
import { listRuns } from '../store/automations/runs.ts';
import { type Queryable, transaction } from '../store/database.ts';
import type { Parts } from './context.ts';
import { addressOf, checkNames, save, withDefaults } from './settings.ts';
import { warningsOf } from './views.ts';

export interface AppliedAutomation {
  name: string;
  id: string;
  /** Null for a schedule. */
  url: string | null;
  /** Null for a schedule and for a secret that the file gives. A GitHub address shows its secret once. */
  secret: string | null;
}

/** Makes the operator's account match the config file. Automations made through the API are left alone. */
export async function applyConfig(parts: Parts, configured: ConfiguredAutomations = {}): Promise<AppliedAutomation[]> {
  const { db, vault, publicUrl } = parts;
  const operator = await readOperator(db);
  const entries = Object.entries(configured);
  for (const [name, given] of entries) await checkNames(parts, operator, given, ['automations', name]);

  const applied = await transaction(db, async (tx) => {
    const existing = new Map((await lockConfigured(tx)).map((automation) => [automation.name, automation]));
    const results: AppliedAutomation[] = [];
    for (const [name, given] of entries) {
      const before = existing.get(name);
      existing.delete(name);
      const pausedByApi = before?.origin === 'config' && before.pausedByApi && given.paused !== false;
      const paused = given.paused ?? pausedByApi;
      const kept = before && { id: before.id, secretGeneration: before.secretGeneration, pausedByApi };
      const wanted = { ...withDefaults(operator.id, { ...given, name, paused }), ...kept, origin: 'config' as const };
      const { automation, webhookSecret } = await save(tx, vault, wanted, before);
      for (const warning of warningsOf(parts, automation)) parts.log.warn(`Automation '${name}': ${warning}`);
      results.push({ name, id: automation.id, url: addressOf(automation, publicUrl()), secret: webhookSecret });
    }
    for (const automation of existing.values()) if (automation.origin === 'config') await retire(tx, parts, automation);
    return results;
  });
  parts.syncSoon();
  return applied;
}

/** A slip in the file must not cost a history or the runs that wait, so an automation with runs is only paused. */
async function retire(tx: Queryable, { vault, log }: Parts, automation: Automation): Promise<void> {
  const { id, name } = automation;
  if ((await listRuns(tx, id, { limit: 1 })).length === 0) return deleteAutomation(tx, id);
  await save(tx, vault, { ...automation, origin: 'retired', paused: true }, automation);
  log.warn({ automationId: id }, `The automation '${name}' left the config file; it is paused, and keeps its runs`);
}
