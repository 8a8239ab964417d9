import type { RouterContext } from '@koa/router';
import { locationAt, webhookRunPath } from '../api/automations/addresses.ts';
import { ApiError, backlogFull } from '../api/errors.ts';
import { batchedById } from '../lib/batches.ts';
import { readAccounts } from '../store/automations/accounts.ts';
import { type Automation, type GithubEvent, matchGithubEvent } from '../store/automations/automations.ts';
import { recordDelivery } from '../store/automations/deliveries.ts';
import { isId } from '../store/automations/ids.ts';
import { type Acceptance, newRun } from '../store/automations/queue.ts';
import { storable } from '../store/automations/values.ts';
import type { Queryable } from '../store/database.ts';
import { shorten } from '../triggers/labels.ts';
import { readPath } from '../triggers/paths.ts';
import { type Admitted, admissionOf, noRun, sendAway, type TurnedAway, tally } from './admission.ts';
import type { Call } from './call.ts';
import { contentOf, payloadOf } from './content.ts';
import type { Parts } from './context.ts';
import { senders } from './senders/index.ts';
import { textAt } from './senders/sender.ts';

/** What became of an event at one automation. */
interface Offer {
  outcome: Acceptance['outcome'] | 'paused';
  runPath?: string | null;
}

const PAGE_SIZE = 50;

/** A pull request counts for the branch that it would merge into. */
const BRANCH_PATHS = [
  'pull_request.base.ref',
  'workflow_run.head_branch',
  'workflow_job.head_branch',
  'check_suite.head_branch',
  'check_run.check_suite.head_branch',
];
const LABEL_PATHS = ['issue.labels', 'pull_request.labels', 'discussion.labels'];

const asName = (value: unknown): string => (typeof value === 'string' ? storable(value) : '');

function branchOf(call: Call): string | undefined {
  const ref = textAt(call, 'ref');
  if (textAt(call, 'ref_type') === 'branch') return ref;
  return /^refs\/heads\/(.+)$/.exec(ref)?.[1] ?? BRANCH_PATHS.map((path) => textAt(call, path)).find(Boolean);
}

export function eventOf(call: Call): GithubEvent {
  const event = call.header('x-github-event');
  const action = textAt(call, 'action');
  // Adding one label must not start the automations of those that were there before.
  const labels = /^(un)?labeled$/.test(action)
    ? [readPath(call.json, 'label')]
    : LABEL_PATHS.flatMap((path) => readPath(call.json, path) ?? []);
  return {
    repo: storable(textAt(call, 'repository.full_name')),
    events: (action ? [event, `${event}.${action}`] : [event]).map(storable),
    labels: labels.map((label) => asName(readPath(label, 'name'))),
    branch: asName(branchOf(call)) || null,
  };
}

/** All that a trigger can match on, such as "push in acme/app, on branch main". */
export function describeEvent({ events, repo, branch, labels }: GithubEvent): string {
  const parts = [
    `${events.at(-1) || 'an event with no name'} in ${repo || 'no repository'}`,
    branch && `on branch ${branch}`,
    labels.length > 0 && `labelled ${labels.join(', ')}`,
  ];
  return shorten(parts.filter(Boolean).join(', '), 300);
}

/** The automation as it is now, if the event matches it. */
export async function stillMatching(
  db: Queryable,
  { id, accountId, seq }: Automation,
  event: GithubEvent,
): Promise<Automation | undefined> {
  const [next] = await matchGithubEvent(db, accountId, event, { limit: 1, cursor: String(seq - 1) });
  return next?.id === id ? next : undefined;
}

/** The handler of each account's GitHub address. It gives the outcome, for the metric. */
export function createGithubReceiver({
  db,
  vault,
  dispatcher,
  refusals,
  agents,
  publicUrl,
}: Parts): (ctx: RouterContext) => Promise<string> {
  const readAccount = batchedById((ids) => readAccounts(db, ids));

  async function fanOut(accountId: string, { call, secret }: Admitted): Promise<Offer[]> {
    const event = eventOf(call);
    const key = senders.github.deliveryId(call) || undefined;
    const payload = payloadOf(call, secret);

    async function offer(automation: Automation): Promise<Offer[]> {
      if (!automation.paused) {
        const run = newRun(automation.id, key, contentOf(automation, agents(), call, payload));
        const { outcome, runId } = await dispatcher.accept(automation, run);
        if (outcome !== 'stale') return [{ outcome, runPath: runId && webhookRunPath(automation.id, runId) }];
      } else if (await recordDelivery(db, automation, noRun('paused', call).delivery)) return [{ outcome: 'paused' }];
      const changed = await stillMatching(db, automation, event);
      return changed ? offer(changed) : [];
    }

    const offers: Offer[] = [];
    for (let cursor = '0'; ; ) {
      const page = await matchGithubEvent(db, accountId, event, { limit: PAGE_SIZE, cursor });
      offers.push(...(await Promise.all(page.map(offer))).flat());
      if (page.length < PAGE_SIZE) return offers;
      cursor = String(page.at(-1)?.seq);
    }
  }

  return async (ctx) => {
    const id = ctx.params.accountId as string;
    const sealed = isId(id) ? (await readAccount(id))?.githubSecret : undefined;
    const verdict = sealed && (await admissionOf(ctx)({ sender: senders.github, secret: vault.open(sealed, id) }));
    if (!verdict) throw new ApiError('invalid-token');
    if ('cause' in verdict) {
      refusals.count(id, verdict.cause);
      throw verdict.answer ?? new ApiError('invalid-token');
    }
    const turnAway = async (turnedAway: TurnedAway): Promise<string> => {
      await recordDelivery(db, { id }, turnedAway.delivery);
      return sendAway(ctx, turnedAway);
    };
    if ('delivery' in verdict) return turnAway(verdict);

    const offers = await fanOut(id, verdict);
    const outcomes = offers.map(({ outcome }) => outcome);
    if (outcomes.length === 0)
      return turnAway(
        noRun('unmatched', verdict.call, `${describeEvent(eventOf(verdict.call))} matched no automation`),
      );
    if (outcomes.includes('backlog-full')) throw backlogFull();
    const firstRun = offers.find(({ runPath }) => runPath)?.runPath;
    if (firstRun) ctx.set('Location', locationAt(publicUrl(), firstRun));
    ctx.status = firstRun ? 202 : 200;
    ctx.body = tally(outcomes);
    return outcomes.includes('queued') ? 'queued' : (outcomes[0] as string);
  };
}
