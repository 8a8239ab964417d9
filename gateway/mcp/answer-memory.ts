import { BUDGET_BYTES } from '../../lib/memory.ts';
import { within } from '../../lib/timing.ts';
import type { AwaitMemory } from '../../upstreams/world.ts';

/** A slow reader or a long barrier keeps others' answers waiting for no longer than this. */
const LONGEST_TURN_MS = 10_000;

const answers = { held: 0, waiting: [] as { bytes: number; admit(): void }[] };

function admitAnswers(): void {
  for (let next = answers.waiting[0]; next; next = answers.waiting[0]) {
    if (answers.held > 0 && answers.held + next.bytes > BUDGET_BYTES) return;
    answers.held += next.bytes;
    answers.waiting.shift()?.admit();
  }
}

/**
 * A tool has acted by the time it answers, so a large answer waits its turn and is never refused. Its memory is kept until
 * `work` and then `passedOn` have ended, in a budget of its own, since the calls that wait hold parts of that for bodies.
 */
export function withAnswerMemory<T>(
  work: (awaitMemory: AwaitMemory) => Promise<T>,
  passedOn: () => Promise<unknown>,
): Promise<T> {
  const done = work(async (bytes) => {
    await new Promise<void>((admit) => {
      answers.waiting.push({ bytes, admit });
      admitAnswers();
    });
    void within(LONGEST_TURN_MS, Promise.allSettled([done.then(passedOn, passedOn)])).then(() => {
      answers.held -= bytes;
      admitAnswers();
    });
  });
  return done;
}
