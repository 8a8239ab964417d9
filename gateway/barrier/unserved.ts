import type { Env } from '../../api/env.ts';
import { callLabel, shorten } from '../../triggers/labels.ts';
import { type Call, provokingOf } from '../../triggers/matching/calls.ts';
import type { ProblemCause } from '../../triggers/problems.ts';
import type { GatewayContext } from '../context.ts';
import { reportBriefly } from './hold.ts';
import type { Watch } from './watch.ts';

export const nameOf = (call: Call): string => shorten(callLabel(provokingOf(call)), 120);

/** An agent's call that got our answer in place of its upstream's, and did not reach that upstream. */
export function reportUnserved(
  { recorder }: GatewayContext,
  env: Env,
  why: string,
  cause?: ProblemCause,
): Promise<unknown> {
  const detail = shorten(`a call of the agent's was not served: ${why}`, 300);
  return reportBriefly(recorder, env, { kind: 'not_served', cause, detail });
}

export const reportFault = (gateway: GatewayContext, env: Env, call: Call, fault: unknown): Promise<unknown> =>
  reportUnserved(gateway, env, `${nameOf(call)} met a fault of the site's own: ${fault}`);

export interface Unanswered {
  call: Call;
  watch?: Watch;
  delivery: 'not-sent' | 'unknown';
  /** Its caller hung up before the upstream could answer. */
  wasAbandoned?: boolean;
}

/** An agent's call whose upstream gave no answer, or only part of one. */
export async function reportUnanswered(gateway: GatewayContext, env: Env, unanswered: Unanswered): Promise<void> {
  const { call, watch, delivery, wasAbandoned } = unanswered;
  // Nobody got a wrong answer, and no fire was missed.
  if (wasAbandoned && (!watch || delivery === 'not-sent')) return;
  if (delivery === 'not-sent') return void (await reportUnserved(gateway, env, `${nameOf(call)} could not be reached`));
  const what = wasAbandoned ? 'was broken off by its caller' : 'got no whole answer';
  const detail = `${nameOf(call)} ${what}, and may have landed`;
  const ids = watch?.watchers.map(({ trigger }) => trigger.id);
  const cause = wasAbandoned ? 'agent' : undefined;
  await reportBriefly(gateway.recorder, env, { kind: 'answer_lost', cause, detail }, ids);
}
