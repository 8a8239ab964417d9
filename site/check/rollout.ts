import { CARD_PATH } from '../paths.ts';
import type { SiteCard } from './card.ts';
import type { Check, Subject } from './check.ts';
import { type Endpoint, expect, nonce } from './probe.ts';

export const offersRollouts = ({ stagecue, methods }: SiteCard): boolean => !!(stagecue?.rollouts && methods.release);

/** Runs a check in a rollout of its own, where the site offers one, so that the main store is not touched. */
export async function inRollout({ run, keyless }: Check, subject: Subject): Promise<string> {
  const { probe, card, roleKey } = subject;
  if (!offersRollouts(card)) return run(subject);
  const isBelieved = async (sent: Record<string, string>): Promise<boolean> =>
    (await probe.get(CARD_PATH, sent)).status !== 403;
  const headers: Record<string, string> = { 'agentenv-rollout': `conformance-${nonce()}`, ...probe.authorization };
  if (!(await isBelieved(headers))) {
    if (keyless) return run(subject);
    headers['agentenv-role-key'] = roleKey ?? '';
    expect(
      await isBelieved(headers),
      "this needs a rollout: give the site's role key (--role-key) or control token (--token)",
    );
  }
  probe.rollout = headers;
  try {
    return await run(subject);
  } finally {
    await probe.control(card.methods.release as Endpoint).catch(() => {});
    probe.rollout = undefined;
  }
}
