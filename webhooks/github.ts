import type { RouterContext } from '@koa/router';
import { locationAt, webhookRunPath } from '../api/automations/addresses.ts';
import { ApiError, backlogFull } from '../api/errors.ts';
import { batchedById } from '../lib/batches.ts';
import { readAccounts } from '../store/automations/accounts.ts';
import { type Automation, type GithubEvent, matchGithubEvent } from '../store/automations/automations.ts';
import { recordDelivery } from '../store/automations/deliveries.ts';
import { isId } from '../store/automations/ids.ts';
import { type Acceptance, newRun } from '../store/automations/queue.ts';
import { readPath } from '../triggers/paths.ts';
import { type Admitted, admissionOf, noRun, sendAway, type TurnedAway } from './admission.ts';
import { type Call, withoutSecret } from './call.ts';
import type { Parts } from './context.ts';
import { senders } from './senders/index.ts';
import { textAt } from './senders/sender.ts';

/** What became of an event at one automation. */
interface Offer {
  outcome: Acceptance | 'paused';
  runPath?: string;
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

/** Postgres takes no NUL in text. */
const storable = (text: unknown): string => (typeof text === 'string' ? text.replaceAll('\0', '\ufffd') : '');

function branchOf(call: Call): string | undefined {
  const ref = textAt(call, 'ref');
  if (textAt(call, 'ref_type') === 'branch') return ref;
  return /^refs\/heads\/(.+)$/.exec(ref)?.[1] ?? BRANCH_PATHS.map((path) => textAt(call, path)).find(Boolean);
}

function eventOf(call: Call): GithubEvent {
  const event = call.header('x-github-event');
  const action = textAt(call, 'action');
  // Adding one label must not start the automations of those that were there before.
  const labels = /^(un)?labeled$/.test(action)
    ? [readPath(call.json, 'label')]
    : LABEL_PATHS.flatMap((path) => readPath(call.json, path) ?? []);
  return {
    repo: storable(textAt(call, 'repository.full_name')),
    events: [event, storable(`${event}.${action}`)],
    labels: labels.map((label) => storable(readPath(label, 'name'))),
    branch: storable(branchOf(call)) || null,
  };
}

/** The handler of each account's GitHub address. It gives the outcome, for the metric. */
export function createGithubReceiver({
  db,
  vault,
  dispatcher,
  publicUrl,
}: Parts): (ctx: RouterContext) => Promise<string> {
  const readAccount = batchedById((ids) => readAccounts(db, ids));

  async function fanOut(accountId: string, { call, secret }: Admitted): Promise<Offer[]> {
    const event = eventOf(call);
    const key = senders.github.deliveryId(call) || undefined;
    const content = { cause: 'github', payload: withoutSecret(call.body, secret), bytes: call.body.length } as const;

    async function offer(automation: Automation): Promise<Offer[]> {
      if (!automation.paused) {
        const run = newRun(automation.id, key, content);
        const outcome = await dispatcher.accept(automation, run);
        if (outcome !== 'stale') return [{ outcome, runPath: webhookRunPath(automation.id, run.id) }];
      } else if (await recordDelivery(db, automation, noRun('paused', call).delivery)) return [{ outcome: 'paused' }];
      const [next] = await matchGithubEvent(db, accountId, event, { limit: 1, cursor: String(automation.seq - 1) });
      return next?.id === automation.id ? offer(next) : [];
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
    const turnAway = async (turnedAway: TurnedAway): Promise<string> => {
      await recordDelivery(db, { id }, turnedAway.delivery);
      return sendAway(ctx, turnedAway);
    };
    if ('delivery' in verdict) return turnAway(verdict);

    const offers = await fanOut(id, verdict);
    const outcomes = offers.map(({ outcome }) => outcome);
    if (outcomes.length === 0)
      return turnAway(noRun('unmatched', verdict.call, 'no automation of the account matched'));
    if (outcomes.includes('backlog-full')) throw backlogFull();
    const queued = outcomes.filter((outcome) => outcome === 'queued').length;
    const firstRun = offers.find(({ runPath }) => runPath)?.runPath;
    if (firstRun) ctx.set('Location', locationAt(publicUrl(), firstRun));
    ctx.status = firstRun ? 202 : 200;
    ctx.body = { queued };
    return queued > 0 ? 'queued' : (outcomes[0] as string);
  };
}
