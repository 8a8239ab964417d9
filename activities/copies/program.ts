import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, fstatSync, ftruncateSync, openSync, readSync, statSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { complaintIn, stopChild, writePid } from '../../lib/programs.ts';
import { withFile } from '../../upstreams/state/sqlite/pages.ts';
import type { CopyFolder } from './folders.ts';

/**
 * Beside the program, in its process group, a shell waits on a pipe from the worker. That closes however the worker
 * dies, and the shell then ends the group and removes the folder. The program's own words are only ever arguments.
 */
const WITH_GUARD = `root=$1; shift
(trap '' TERM; read _ <&3; kill -TERM 0; sleep 1; rm -rf "$root"; kill -KILL 0) </dev/null >/dev/null 2>&1 &
exec "$@" 3<&-`;

const MAX_OUTPUT_BYTES = 8 * 1024 * 1024;
const KEPT_OUTPUT_BYTES = 1024 * 1024;
const TRIM_MS = 1000;

/** Keeps only the end of a file that is too long, and says whether it was. The program appends, and so goes on after that. */
function trim(path: string): boolean {
  try {
    const { size } = statSync(path);
    if (size <= MAX_OUTPUT_BYTES) return false;
    withFile(path, 'a+', (file) => {
      const end = Buffer.alloc(KEPT_OUTPUT_BYTES);
      const length = readSync(file, end, 0, end.length, size - end.length);
      ftruncateSync(file);
      writeSync(file, end, 0, length);
    });
    return true;
  } catch {
    // A full disk, or a file that is gone, must not end the worker.
    return false;
  }
}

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
  let logStart = fstatSync(log).size;
  const output = typeof talks === 'object' ? openSync(talks.file, 'a') : log;
  const stdio = talks === 'pipes' ? (['pipe', 'pipe'] as const) : (['ignore', output] as const);
  const args = ['-c', WITH_GUARD, 'sh', root, ...command];
  const child = spawn('/bin/sh', args, { cwd, env, detached: true, stdio: [...stdio, log, 'pipe'] });
  for (const descriptor of new Set([log, output])) closeSync(descriptor);
  const trimming = setInterval(() => {
    if (trim(logFile)) logStart = 0;
    if (typeof talks === 'object') trim(talks.file);
  }, TRIM_MS).unref();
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
      clearInterval(trimming);
      for (const pipe of child.stdio) pipe?.destroy();
    },
  };
}
