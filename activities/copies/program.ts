import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, fstatSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { complaintIn, stopChild, writePid } from '../../lib/programs.ts';
import type { CopyFolder } from './folders.ts';

/**
 * Beside the program, in its process group, a shell waits on a pipe from the worker. That closes however the worker
 * dies, and the shell then ends the group and removes the folder. The program's own words are only ever arguments.
 */
const WITH_GUARD = `root=$1; shift
(trap '' TERM; read _ <&3; kill -TERM 0; sleep 1; rm -rf "$root"; kill -KILL 0) </dev/null >/dev/null 2>&1 &
exec "$@" 3<&-`;

export interface ProgramSpec {
  /** What the config file calls it. */
  name: 'command' | 'create' | 'destroy';
  command: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** Pipes, or a file for what it prints. By default that goes to the log. */
  talks?: 'pipes' | { file: string };
}

export interface Program {
  child: ChildProcess;
  /** Resolves when the program itself has ended, with words for how. */
  ended: Promise<{ isSuccess: boolean; how: string }>;
  /** Ends it, and all that it started. */
  stop(): Promise<void>;
}

export function startProgram({ root, logFile }: CopyFolder, { name, command, cwd, env, talks }: ProgramSpec): Program {
  const log = openSync(logFile, 'a');
  const logStart = fstatSync(log).size;
  const output = typeof talks === 'object' ? openSync(talks.file, 'w') : log;
  const stdio = talks === 'pipes' ? (['pipe', 'pipe'] as const) : (['ignore', output] as const);
  const args = ['-c', WITH_GUARD, 'sh', root, ...command];
  const child = spawn('/bin/sh', args, { cwd, env, detached: true, stdio: [...stdio, log, 'pipe'] });
  for (const descriptor of new Set([log, output])) closeSync(descriptor);
  if (child.pid) writePid(join(root, `${name}.pid`), child.pid, 'SIGKILL');
  // Its end says more than a broken pipe does.
  for (const pipe of child.stdio) pipe?.on('error', () => {});
  const ended = once(child, 'exit').then(
    ([code, signal]) => ({
      isSuccess: code === 0,
      how: `its ${name} exited with ${signal ?? `code ${code}`}: ${complaintIn(logFile, logStart)}`,
    }),
    (error) => ({ isSuccess: false, how: `its ${name} could not be run in ${cwd} (${error.code})` }),
  );
  return {
    child,
    ended,
    async stop() {
      await stopChild(child, 'SIGTERM');
      for (const pipe of child.stdio) pipe?.destroy();
    },
  };
}
