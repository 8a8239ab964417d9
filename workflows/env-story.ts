// What a person reads about an env in the Temporal UI.

import { patched, setCurrentDetails, workflowInfo } from '@temporalio/workflow';
import { rolloutTag, TAGS } from '../envs/workflow-messages.ts';
import type { Engine } from '../triggers/engine/engine.ts';
import type { Entry } from '../triggers/engine/journal.ts';
import type { Effects, Headline, TriggerState } from '../triggers/engine/state.ts';
import { temporalName, temporalSummary } from '../triggers/labels.ts';

/** Each name is an event in history, so more than this are summed up in one. */
const MAX_NAMES = 8;
const RECENT_FIRINGS = 10;
const LISTED_TRIGGERS = 20;

/** Names for what some entries led to, oldest first: what has ended, and then what begins. */
export function namesOf(entries: Entry[], { headlines, sequences, events }: Effects): string[] {
  const names = [...headlines.map(({ text }) => text), ...sequences.map(({ label }) => label)];
  if (names.length === 0) {
    const logged = events.slice(0, 3).map(({ fields }) => `${fields.trigger_id}: ${fields.kind}`);
    return [temporalName(logged.join('; ') || 'nothing to fire')];
  }
  const count = (wanted: Entry['type']): number => entries.filter(({ type }) => type === wanted).length;
  const isBatch = count('detection') > 0 && count('detection') + count('outcome') > 1;
  // One fire ends as the next begins.
  const isBacklog = sequences.length > 0 && headlines.some(({ story }) => story);
  if (names.length === 1 || (names.length <= MAX_NAMES && !isBatch && !isBacklog)) return names.map(temporalName);
  const first = headlines.find(({ isFailure }) => isFailure)?.text ?? names.at(-1);
  return [`${temporalName(first as string)} (and ${names.length - 1} more)`];
}

export function withFirings(recent: string[], headlines: Headline[]): string[] {
  const time = new Date().toISOString().slice(11, 19);
  const lines = headlines.flatMap(({ story }) => story ?? []).slice(-RECENT_FIRINGS);
  return [...recent, ...lines.map((line) => temporalSummary(`${time} ${line}`))].slice(-RECENT_FIRINGS);
}

const statusLine = ({ plan, status, fireCount, failureCount }: TriggerState): string =>
  `${temporalSummary(plan.id)}: ${status} (fires: ${fireCount}, failures: ${failureCount})`;

/** Shown under User Metadata. It is answered by a query, and adds nothing to history. */
export function showDetails({ triggers, isValid }: Engine, recent: string[]): void {
  const statuses = [...triggers.values()].slice(0, LISTED_TRIGGERS).map(statusLine);
  if (triggers.size > statuses.length) statuses.push(`and ${triggers.size - statuses.length} more`);
  const list = (title: string, lines: string[]): string =>
    `**${title}**\n\n${lines.map((line) => `- ${line}\n`).join('') || 'None.\n'}`;
  const warning = isValid ? [] : ['**This run is not valid.** Its settle report lists the problems.\n'];
  setCurrentDetails(
    [...warning, list('Last firings (UTC)', recent.toReversed()), list('Triggers', statuses)].join('\n'),
  );
}

/** Lets the list of workflows be narrowed to an env's rollouts, and to those with a problem. A patch's id becomes a tag. */
export function showTags(parent: string | null, isValid: boolean): void {
  const tags = [...(parent === null ? [] : [rolloutTag(parent)]), ...(isValid ? [] : ['failed'])];
  // A run has the tags of the one before it, until it sets any of its own.
  const inherited = (workflowInfo().typedSearchAttributes.get(TAGS) ?? []).filter((tag) => tag !== 'reset');
  if (inherited.sort().join() === tags.toSorted().join()) return;
  for (const tag of tags.length > 0 ? tags : ['reset']) patched(tag);
}
