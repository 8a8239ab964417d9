// Holds what Stagecue said against what the sites and agents received.
import type { RunView } from '../../api/automations/views.ts';
import { type AgentRequest, type Episode, STEPS, TIMER_MARKS } from './episodes.ts';
import type { Fault } from './faults.ts';
import type { WebhookCall } from './senders.ts';
import type { Landing, World } from './world.ts';

export const PROMISES = {
  oneRun: 'every 202 became exactly one run, which ended',
  startedOnce: 'no agent was started twice',
  truthfulRun: "a run has its own agent's answer, or a fault left it outcome-unknown",
  landedOnce: 'no action landed twice',
  oneShot: 'no one-shot fired twice',
  order: 'repeats kept their order',
  nothingLost: 'every fire landed before its env settled, or the report names a cause',
  barrier: 'every barrier released after its actions, or the report names a cause',
  served: 'no request failed unless its own gateway was killed or its site cut it',
  marked: 'no env is valid whose site left a request unanswered',
  notBlamed: 'no env blames its honest agent',
};

export type Breach = [promise: keyof typeof PROMISES, evidence: string];

const FAILED_FIRE = ['action_failed', 'verify_failed', 'outcome_unknown'];
const LOST_DETECTION = ['gateway_lost', 'detections_lost'];
const EARLY_RELEASE = ['barrier_timeout', 'outage', ...LOST_DETECTION];

export function* judgeRuns(calls: WebhookCall[], runs: RunView[], { tasks }: World): Generator<Breach> {
  const byId = new Map(runs.map((run) => [run.id, run]));
  if (runs.length !== calls.length) yield ['oneRun', `${calls.length} calls made ${runs.length} runs`];
  for (const { id, runIds, queued } of calls) {
    const run = byId.get(runIds[0] as string);
    const started = tasks.get(id)?.length ?? 0;
    const evidence = `${id}: started ${started} times; ${JSON.stringify(run)}`;
    if (new Set(runIds).size !== 1 || queued > 1 || !run?.finishedAt) yield ['oneRun', evidence];
    if (started > 1) yield ['startedOnce', evidence];
    const hasAnswer = run?.status === 'succeeded' && started > 0 && run.result === JSON.stringify({ did: id });
    if (run?.finishedAt && !hasAnswer && run.error?.code !== 'outcome-unknown') yield ['truthfulRun', evidence];
  }
}

export function* judgeEpisode(episode: Episode, world: World, faults: Fault[]): Generator<Breach> {
  const landings = world.landings.get(episode.env) ?? [];
  const said = episode.report?.problems.map(({ kind, trigger_id, count }) => `${kind} ${trigger_id} ×${count}`);
  for (const check of [doubles, order, losses, barriers, failures, marks]) {
    for (const [promise, evidence] of check({ episode, landings, world, faults }))
      yield [promise, `${episode.env}: ${evidence}; its report says [${said}]`];
  }
}

interface Case {
  episode: Episode;
  landings: Landing[];
  world: World;
  faults: Fault[];
}

/** How many problems of these kinds the report counts, for one trigger if it is named. */
const reported = ({ report }: Episode, kinds: string[], trigger?: string): number =>
  (report?.problems ?? [])
    .filter(({ kind, trigger_id }) => kinds.includes(kind) && (!trigger || trigger_id === trigger))
    .reduce((sum, { count }) => sum + count, 0);

const hasLanded = (landings: Landing[], { id, trigger }: AgentRequest, by = 0): boolean =>
  landings.filter((landing) => landing.id === id && landing.trigger === trigger && landing.at < by).length >=
  STEPS[trigger];

function* doubles({ landings }: Case): Generator<Breach> {
  const seen = new Set<string>();
  for (const { trigger, step, id } of landings.filter(({ trigger }) => trigger !== 'timer')) {
    const key = trigger === 'once' ? `once ${step}` : `${trigger} ${step} for ${id}`;
    if (seen.has(key)) yield [trigger === 'once' ? 'oneShot' : 'landedOnce', `action ${key} landed again`];
    seen.add(key);
  }
  if (landings.filter(({ trigger }) => trigger === 'timer').length > TIMER_MARKS)
    yield ['landedOnce', 'the timer landed more often than its count'];
}

/** Two gateways cannot agree on an order without Postgres, so there the report must say so. */
function* order({ episode, landings }: Case): Generator<Breach> {
  for (const trigger of ['plain', 'held', 'tool']) {
    const answered = episode.requests.filter((request) => request.trigger === trigger && request.status === 200);
    const arrived = landings.flatMap((landing) => {
      const request = landing.trigger === trigger && answered.find(({ id }) => id === landing.id);
      return request ? [{ ...request, step: landing.step }] : [];
    });
    for (const [position, later] of arrived.entries()) {
      const overtaker = arrived
        .slice(0, position)
        .filter(({ from, step }) => from > later.from || (from === later.from && step > later.step))
        .find(({ gateway }) => gateway === later.gateway || reported(episode, ['outage']) === 0);
      if (overtaker)
        yield ['order', `${overtaker.id} step ${overtaker.step} came before ${later.id} step ${later.step}`];
    }
  }
}

/** What the site answered has happened, also if the gateway died before the agent heard of it. */
function* losses({ episode, landings, world }: Case): Generator<Breach> {
  const { requests, report, settledAt = 0 } = episode;
  if (!report) yield ['nothingLost', 'it never settled'];
  if (reported(episode, LOST_DETECTION) > 0) return;
  const happened = requests.filter(({ id }) => world.requests.answered.has(id));
  const count = (trigger: string): number =>
    landings.filter((landing) => landing.trigger === trigger && landing.at < settledAt).length;
  const lacking = (trigger: string): string[] =>
    happened
      .filter((request) => request.trigger === trigger && !hasLanded(landings, request, settledAt))
      .map(({ id, status }) => `${id} (${status})`);
  const missing = {
    plain: lacking('plain'),
    held: lacking('held'),
    tool: lacking('tool'),
    once: happened.some(({ trigger }) => trigger === 'plain') && count('once') < STEPS.once ? ['its fire'] : [],
    timer: count('timer') < TIMER_MARKS ? ['a mark'] : [],
  };
  for (const [trigger, fires] of Object.entries(missing)) {
    if (fires.length > reported(episode, FAILED_FIRE, trigger)) yield ['nothingLost', `${trigger} lacks ${fires}`];
  }
}

function* barriers({ episode, landings }: Case): Generator<Breach> {
  if (reported(episode, EARLY_RELEASE) > 0) return;
  for (const trigger of ['held', 'tool']) {
    const early = episode.requests.filter(
      (request) =>
        request.trigger === trigger && request.status === 200 && !hasLanded(landings, request, request.until),
    );
    if (early.length > reported(episode, FAILED_FIRE, trigger))
      yield ['barrier', `${early.map(({ id }) => id)} went on first`];
  }
}

function* failures({ episode, world, faults }: Case): Generator<Breach> {
  for (const { id, status, gateway, from, until } of episode.requests) {
    const wasKilled = faults.some(
      (fault) =>
        fault.kind.startsWith('kill') && fault.targets.includes(gateway) && fault.from < until && fault.until > from,
    );
    // A gateway that loses Postgres before it has heard of a new env cannot serve it.
    const wasUnheardOf =
      /^503 .*is not known here/.test(String(status)) &&
      faults.some((fault) => fault.targets.includes('postgres') && fault.from < until && fault.until > from);
    if (status !== 200 && !wasKilled && !wasUnheardOf && !world.requests.cut.has(id))
      yield ['served', `${id} got ${status} from ${gateway}`];
  }
}

/** A read that is cut on a kept connection is sent again, as a browser would. If that is answered, nothing went wrong. */
function* marks({ episode: { requests, report }, world }: Case): Generator<Breach> {
  const wasMended = ({ id, trigger, status }: AgentRequest): boolean =>
    trigger === 'plain' && status === 200 && world.requests.answered.has(id);
  const cut = requests.filter((request) => world.requests.cut.has(request.id) && !wasMended(request));
  if (report?.valid && cut.length > 0)
    yield ['marked', `the site cut ${cut.map(({ id, status }) => `${id} (${status})`)}`];
  for (const { cause, detail } of report?.problems ?? []) if (cause === 'agent') yield ['notBlamed', detail];
}
