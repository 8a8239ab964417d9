// What is known of an env now, without waiting for its workflow or asking its sites.
import { type Env, playOf } from '../api/env.ts';
import type { EnvStatus, Running } from '../api/shapes.ts';
import type { Queryable } from '../store/database.ts';
import { unknownEnv } from '../store/envs/envs.ts';
import {
  type Findings,
  readDetections,
  readDifferingTriggers,
  readFindings,
  readRunningSteps,
  readTriggersByKey,
} from '../store/envs/status.ts';
import { actionLabel } from '../triggers/labels.ts';
import { problemCause } from '../triggers/problems.ts';
import { DEFAULT_BARRIER_SECONDS } from '../triggers/schema/trigger.ts';
import type { Problem } from '../triggers/shapes.ts';
import { formatWallTime } from '../triggers/time/instants.ts';
import { progressIn } from './progress.ts';

/** Those in the log, and those that only a settle finds, as the last one since a reset found them. */
export function knownProblems(env: Env, { summary, settled }: Findings): Problem[] {
  const logged = (summary?.problems ?? []).map((problem) => ({ ...problem, cause: problemCause(problem) }));
  const isNew = ({ kind, detail }: Problem): boolean =>
    !logged.some((other) => other.kind === kind && other.detail === detail);
  return [...logged, ...(settled?.play === playOf(env) ? settled.problems.filter(isNew) : [])];
}

async function readRunning(db: Queryable, { ref }: Env, applied: number): Promise<Running[]> {
  const [steps, detections] = await Promise.all([readRunningSteps(db, ref), readDetections(db, ref)]);
  const keys = [...steps.map(({ key }) => key), ...detections.flatMap(({ entry }) => entry.fires)];
  const triggers = new Map((await readTriggersByKey(db, ref, keys)).map((trigger) => [trigger.key, trigger]));

  const ofSteps = steps.map(({ step, key, startedAt }): Running => {
    const spec = triggers.get(key)?.spec;
    const action = spec?.actions[Number(step.split('.').at(-1))];
    return {
      kind: step.endsWith('check') ? 'check' : 'action',
      trigger_id: spec?.id ?? null,
      label: action ? actionLabel(action) : spec ? 'its state check' : 'a step of a trigger that was reset or removed',
      started_at: formatWallTime(startedAt.getTime()),
    };
  });
  const ofCalls = detections.flatMap(({ seq, entry: { fires, label, at }, wasHeld }) =>
    fires.flatMap((key): Running[] => {
      const trigger = triggers.get(key);
      if (!trigger) return [];
      const { id, barrier } = trigger.spec;
      const call = { trigger_id: id, label, started_at: formatWallTime(at) };
      const timesOutAt = at + (barrier?.timeout_seconds ?? DEFAULT_BARRIER_SECONDS) * 1000;
      const isFiring = seq > applied || progressIn(trigger).running > 0;
      if (barrier && !wasHeld && isFiring && Date.now() < timesOutAt) return [{ kind: 'barrier', ...call }];
      return seq > applied ? [{ kind: 'detection', ...call }] : [];
    }),
  );
  return [...ofCalls, ...ofSteps];
}

export async function readStatus(db: Queryable, env: Env): Promise<EnvStatus> {
  const findings = await readFindings(db, env.ref);
  if (!findings) throw unknownEnv(env.id);
  return {
    problems: knownProblems(env, findings),
    running: await readRunning(db, env, findings.applied),
    resetting: env.live.resetting !== undefined,
    resets: playOf(env),
    outdated_triggers: env.setup.rollout ? await readDifferingTriggers(db, env.ref) : [],
    refused_edit: findings.refusedEdit,
  };
}
