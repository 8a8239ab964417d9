// What a run stores of a call.
import { hash } from 'node:crypto';
import { AGENT_DEFAULTS, type Agents } from '../api/automations/agents.ts';
import { parseFilterKey } from '../api/automations/filter.ts';
import { MAX_LIMITS } from '../api/automations/schema.ts';
import { losesDigits, nestsDeeperThan, own } from '../lib/issues.ts';
import { speltJson } from '../lib/python.ts';
import type { Automation } from '../store/automations/automations.ts';
import type { RunContent } from '../store/automations/queue.ts';
import { readPath, readValue } from '../triggers/paths.ts';
import { exists } from '../triggers/predicates.ts';
import { parseDuration, SECOND } from '../triggers/time/instants.ts';
import { type Call, withoutSecret } from './call.ts';
import { eventNameOf, senderOf } from './senders/index.ts';

export type Target = Pick<Automation, 'trigger' | 'prompt' | 'agent' | 'env'>;

const MAX_GROUP_CALLS = 1000;
const MAX_GROUP_BYTES = 16 * 1024 * 1024;
const MAX_VALUE_DEPTH = 8;
/** A group takes no more calls than its task can show this much of. */
const SHOWN_CHARS = 500;
const FENCE_CHARS = 80;
/** For the task's own sentences, and for a rollout's addresses and prompt. */
const HEAD_CHARS = 600;
const ROLLOUT_CHARS = 4000;

/** The call's value at `trigger.group.by`, as JSON. A call with none belongs to no group. */
export function groupValueOf({ trigger }: Target, call: Call): string | undefined {
  if (trigger.type === 'schedule' || !trigger.group) return undefined;
  const steps = parseFilterKey(trigger.group.by);
  const value = readPath({ body: call.json, headers: call.headers }, steps);
  if (!exists(value) || nestsDeeperThan(value, MAX_VALUE_DEPTH)) return undefined;
  // Two long ids must not round to one.
  return speltJson(losesDigits(value) ? readPath({ body: readValue(call.text) }, steps) : value);
}

function groupOf(target: Target, agents: Agents, call: Call, { payload, event }: RunContent): Partial<RunContent> {
  const { trigger, prompt, agent, env } = target;
  const value = groupValueOf(target, call);
  if (value === undefined || trigger.type === 'schedule' || !trigger.group) return {};
  const maxChars = own(agents, agent)?.maxTaskChars ?? AGENT_DEFAULTS.maxTaskChars;
  const room = Math.max(1, maxChars - prompt.length - HEAD_CHARS - (env ? ROLLOUT_CHARS : 0));
  const bytes = payload?.length ?? 0;
  const chars = Math.min(bytes, SHOWN_CHARS) + FENCE_CHARS + (event?.length ?? 0);
  return {
    groupHash: hash('sha256', `${trigger.group.by}\n${value}`),
    groupSeconds: parseDuration(trigger.group.window) / SECOND,
    groupShare: Math.max(chars / room, bytes / MAX_GROUP_BYTES, 1 / MAX_GROUP_CALLS),
  };
}

/** `payload` is from `payloadOf`, and is made once for all the automations that a call reaches. */
export function contentOf(target: Target, agents: Agents, call: Call, payload: Buffer): RunContent {
  const content: RunContent = {
    cause: target.trigger.type === 'github' ? 'github' : 'webhook',
    payload,
    bytes: call.body.length,
    event: eventNameOf(call),
    // To refuse a sender that will not try again is to lose its event.
    backlog: senderOf(target.trigger)?.neverRetries ? MAX_LIMITS.backlog : undefined,
  };
  return { ...content, ...groupOf(target, agents, call, content) };
}

export const payloadOf = (call: Call, secret: string): Buffer => withoutSecret(call.readableBody, secret);
