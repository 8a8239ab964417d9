import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import type { Backstage } from './backstage.ts';

export interface Command {
  program: string;
  args: string[];
  cwd: string;
  env: Record<string, string>;
}

export interface Launched {
  child: ChildProcessWithoutNullStreams;
  /** Signals the program and what it started. */
  signal(name: NodeJS.Signals): void;
  /** Once the child has ended: false if it never got as far as the program. */
  hasRun(): boolean;
}

/** `granted` are the variables that the agent's config gives it, by `env` or `passEnv`. */
export type Sandbox = (command: Command, granted: Command['env'], backstage: Backstage) => Promise<Launched>;
