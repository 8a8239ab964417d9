import type { SiteCard } from './card.ts';
import type { Probe } from './probe.ts';

export interface Subject {
  probe: Probe;
  card: SiteCard;
  /** The host name at which the site can reach this machine. */
  clockHost: string;
  roleKey?: string;
  onBackup?(file: string): void;
}

export interface Check {
  name: string;
  required: boolean;
  /** It may change the site's data or clock, so it gets a rollout of its own where the site offers one. */
  intrusive?: boolean;
  /** It must not send the role key. If a rollout needs that key, the check gets none, and must change nothing. */
  keyless?: boolean;
  /** Gives what it saw when the check is met, and throws the cause when it is not. */
  run(subject: Subject): Promise<string>;
}

/** Thrown when the site does not offer what a check looks at. */
export class Skipped extends Error {}

/** Thrown for a flaw that does not fail even a required check. */
export class Warning extends Error {}
