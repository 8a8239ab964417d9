// Posts a run that has ended to its automation's `onFinish`.
import { ApplicationFailure, ApplicationFailureCategory } from '@temporalio/common';
import { type Receivers, receiverOf } from '../../../api/automations/receivers.ts';
import type { PostAttempt, RunView } from '../../../api/automations/views.ts';
import { causeOf } from '../../../lib/cause.ts';
import { exchange } from '../../../lib/http.ts';
import { standardSignature } from '../../../lib/standard-webhooks.ts';
import { cancelPost, readPendingPost, recordPostAttempt } from '../../../store/automations/posts.ts';
import { readRun } from '../../../store/automations/runs.ts';
import type { Database } from '../../../store/database.ts';

const TIMEOUT_MS = 15_000;
/** Ten attempts in about 28 hours. */
const RETRY_SECONDS = [1, 5, 30, 300, 1800, 7200, 18_000, 36_000, 36_000];
const GONE = 410;

type Answer = Pick<PostAttempt, 'status' | 'error'>;

function messageOf({ onFinish, wait, ...run }: RunView, name: string): Buffer {
  const data = { automation: { id: run.automationId, name }, run };
  return Buffer.from(JSON.stringify({ type: `run.${run.status}`, timestamp: run.finishedAt, data }));
}

async function send(receivers: Receivers, url: string, id: string, body: Buffer): Promise<Answer> {
  // The operator may have taken the prefix away since the address was set.
  const receiver = receiverOf(receivers, url);
  if (!receiver) return { status: null, error: "the address is under no receiver in the worker's config" };
  const timestamp = String(Math.floor(Date.now() / 1000));
  const headers = {
    'content-type': 'application/json',
    'webhook-id': id,
    'webhook-timestamp': timestamp,
    'webhook-signature': standardSignature(receiver.secret, id, timestamp, body),
  };
  try {
    const request = { method: 'POST', headers, body, agent: false, timeoutMs: TIMEOUT_MS };
    const { status } = await exchange(new URL(url), request, async (response) => response.destroy());
    if (status < 300) return { status, error: null };
    return {
      status,
      error: `the receiver answered HTTP ${status}${status < 400 ? ', and no redirect is followed' : ''}`,
    };
  } catch (error) {
    return { status: null, error: `no answer came from the receiver (${causeOf(error)})` };
  }
}

/** One attempt. It fails if another is due, with nothing of the address or the result in its message. */
export async function postResult(db: Database, receivers: Receivers, id: string): Promise<void> {
  const post = await readPendingPost(db, id);
  const run = post && (await readRun(db, post.automationId, post.runId));
  if (!post || !run) return;
  if (!post.onFinish) return cancelPost(db, id);
  const [{ url }, at] = [post.onFinish, new Date().toISOString()];
  const answer = await send(receivers, url, id, messageOf(run, post.name));
  const seconds = answer.error === null || answer.status === GONE ? undefined : RETRY_SECONDS[post.tries];
  await recordPostAttempt(db, id, { at, url, ...answer }, seconds);
  if (answer.error === null) return;
  throw ApplicationFailure.create({
    message: 'the result was not delivered; the run shows why',
    category: ApplicationFailureCategory.BENIGN,
    nonRetryable: seconds === undefined,
    nextRetryDelay: seconds && seconds * 1000,
  });
}
