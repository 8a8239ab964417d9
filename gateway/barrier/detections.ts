import type { Recording } from '../../store/envs/journal.ts';
import { callLabel, shorten } from '../../triggers/labels.ts';
import { type Call, provokingOf } from '../../triggers/matching/calls.ts';
import type { Watcher } from '../../triggers/matching/matcher.ts';

export interface Match {
  watcher: Watcher;
  /** For each time that it matched, the members of a JSON object of its templates' values. */
  values: string[];
}

const MAX_LABEL_LENGTH = 120;

/** What to store for a call: one detection, or for a batch as many as any trigger has matches. The last has the checks. */
export function detectionsOf(call: Call, matches: Match[], checks: number[]): Recording[] {
  const provoking = provokingOf(call);
  const label = shorten(callLabel(provoking), MAX_LABEL_LENGTH);
  const fired =
    call.source === 'tool'
      ? { provoking_tool: call.tool }
      : {
          provoking_tool: null,
          provoking_request: { app: call.app, method: call.method, path: call.path, status: call.status ?? null },
        };
  const details = {
    detected: { provoking },
    cancelled: { provoking },
    chain_stopped: { provoking },
    trigger_fired: fired,
  };
  const length = matches.reduce((most, { values }) => Math.max(most, values.length), 1);

  return Array.from({ length }, (_, round) => {
    const matched = matches.filter(({ values }) => round < values.length);
    const keys = (cancels: boolean): number[] =>
      matched.flatMap(({ watcher }) => (watcher.cancels === cancels ? watcher.key : []));
    const own = { fires: keys(false), cancels: keys(true), checks: round === length - 1 ? checks : [] };
    return {
      entry: { type: 'detection', label, role: call.role, ...own, at: Date.now() },
      isHeld: checks.length === 0 && matched.every(({ watcher }) => watcher.trigger.barrier && !watcher.cancels),
      details,
      values: matched.flatMap(({ watcher, values }) =>
        watcher.placeholders.length > 0 ? [[watcher.key, `{${values[round]}}`]] : [],
      ),
    };
  });
}
