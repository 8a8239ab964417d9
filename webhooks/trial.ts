// Tries a sample on an automation, through the code that a real call meets. Nothing is stored.
import { buildTask, taskTooLong } from '../activities/agents/runs/task.ts';
import { AGENT_DEFAULTS } from '../api/automations/agents.ts';
import { compileFilter } from '../api/automations/filter.ts';
import type { Sample } from '../api/automations/schema.ts';
import type { Trial } from '../api/automations/views.ts';
import { own } from '../lib/issues.ts';
import type { Automation } from '../store/automations/automations.ts';
import type { RunContent } from '../store/automations/queue.ts';
import { bodyLimitOf } from './admission.ts';
import { Call } from './call.ts';
import { contentOf, groupValueOf } from './content.ts';
import type { Parts } from './context.ts';
import { describeEvent, eventOf, stillMatching } from './github.ts';
import { senderOf } from './senders/index.ts';

function callOf({ body = '', headers = {} }: Sample): Call {
  const named = Object.entries(headers).map(([name, value]) => [name.trim().toLowerCase(), value.trim()]);
  return new Call(Object.fromEntries(named), Buffer.from(typeof body === 'string' ? body : JSON.stringify(body)));
}

async function missOf({ db }: Parts, automation: Automation, call: Call): Promise<string | undefined> {
  const { trigger } = automation;
  const sender = senderOf(trigger);
  if (call.body.length > bodyLimitOf(sender)) return `the body is over ${bodyLimitOf(sender)} bytes`;
  if (sender?.isProbe?.(call) || sender?.handshake?.(call)) return 'it is a handshake, which is only answered';
  if (trigger.type === 'webhook')
    return trigger.filter && compileFilter(trigger.filter)({ body: call.json, headers: call.headers });
  if (!call.header('x-github-event')) return 'it has no X-GitHub-Event header';
  const event = eventOf(call);
  return (await stillMatching(db, automation, event)) ? undefined : `${describeEvent(event)} did not match`;
}

async function taskOf(
  parts: Parts,
  automation: Automation,
  content: RunContent,
): Promise<Pick<Trial, 'task' | 'reason'>> {
  const { prompt, agent, env } = automation;
  const rollout = env === null ? undefined : await parts.envs.sampleRollout(env, automation.task ?? undefined);
  const maxChars = own(parts.agents(), agent)?.maxTaskChars ?? AGENT_DEFAULTS.maxTaskChars;
  const task = buildTask({ ...content, payload: content.payload ?? null, prompt, rollout }, maxChars);
  return task === undefined ? { task: null, reason: taskTooLong(maxChars) } : { task, reason: null };
}

export async function trySample(parts: Parts, automation: Automation, sample: Sample): Promise<Trial> {
  if (automation.trigger.type === 'schedule')
    return { passes: true, group: null, ...(await taskOf(parts, automation, { cause: 'schedule' })) };
  const call = callOf(sample);
  const miss = await missOf(parts, automation, call);
  if (miss) return { passes: false, reason: miss, group: null, task: null };
  const content = contentOf(automation, parts.agents(), call, call.readableBody);
  return { passes: true, group: groupValueOf(automation, call) ?? null, ...(await taskOf(parts, automation, content)) };
}
