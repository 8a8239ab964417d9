import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { closeSync, existsSync, fstatSync, mkdirSync, openSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { signalGroup } from '../../lib/process-group.ts';
import { complaintIn, livePid, stopChild, stopOrphan, writePid } from '../../lib/programs.ts';
import { UserError } from '../errors.ts';

export interface ChildSpec {
  /** Names its pid file and its log in the data folder. */
  name: string;
  command: string[];
  options?: Pick<SpawnOptions, 'cwd' | 'env' | 'uid' | 'gid'>;
  stopSignal?: NodeJS.Signals;
  isReady(): Promise<boolean>;
  /** What being ready means, for the message when it never is. */
  readiness?: string;
  /** Gives up the wait for it to be ready. */
  signal?: AbortSignal;
  /** Told when it dies after it was ready. */
  onDeath?(cause: string): void;
}

export interface Child {
  stop(): Promise<void>;
}

const READY_TIMEOUT_MS = 60_000;
const RESTART_DELAY_MS = 500;
const MAX_RESTART_DELAY_MS = 10_000;
const OWN_PID_FILE = 'stagecue.pid';

/** Starts a program, waits until it is ready, and starts it again whenever it dies. */
export async function startChild(dataDir: string, spec: ChildSpec): Promise<Child> {
  const pidFile = fileIn(dataDir, 'run', `${spec.name}.pid`);
  const logFile = fileIn(dataDir, 'logs', `${spec.name}.log`);
  const stopSignal = spec.stopSignal ?? 'SIGTERM';
  await stopOrphan(pidFile);

  let child: ChildProcess;
  let supervised = false;
  let failure: string | undefined;
  let restartDelay = 0;
  const relaunch = (): void => {
    try {
      if (supervised) launch();
    } catch {
      // Its log or its pid file cannot be written, as on a full disk. With no pid file it could be orphaned.
      signalGroup(child.pid, 'SIGKILL');
      setTimeout(relaunch, MAX_RESTART_DELAY_MS).unref();
    }
  };
  const launch = (): void => {
    const launched = Date.now();
    const [program = '', ...args] = spec.command;
    const output = openSync(logFile, 'a');
    const logStart = fstatSync(output).size;
    // Its own process group: Ctrl-C must reach us first, so that we drain before it stops.
    child = spawn(program, args, { ...spec.options, detached: true, stdio: ['ignore', output, output] });
    closeSync(output);
    if (child.pid) writePid(pidFile, child.pid, stopSignal);
    child.once('error', (error: NodeJS.ErrnoException) => {
      failure = `could not run "${program}" (${error.code}). Install it, or fix the command.`;
    });
    child.once('exit', (code, signal) => {
      const wasEmptied = (statSync(logFile, { throwIfNoEntry: false })?.size ?? 0) < logStart;
      failure = `exited with ${signal ?? `code ${code}`}: ${complaintIn(logFile, wasEmptied ? 0 : logStart)} (log: ${logFile})`;
      if (!supervised) return;
      spec.onDeath?.(`Restarting ${spec.name}, which ${failure}`);
      // What it started may still hold its port.
      signalGroup(child.pid, 'SIGKILL');
      const keepsDying = Date.now() - launched < MAX_RESTART_DELAY_MS / 10;
      restartDelay = Math.min(RESTART_DELAY_MS + (keepsDying ? restartDelay * 2 : 0), MAX_RESTART_DELAY_MS);
      setTimeout(relaunch, restartDelay).unref();
    });
  };
  const stop = async (): Promise<void> => {
    supervised = false;
    await stopChild(child, stopSignal);
    rmSync(pidFile, { force: true });
  };

  launch();
  const deadline = Date.now() + READY_TIMEOUT_MS;
  while (!(await spec.isReady().catch(() => false))) {
    if (failure || spec.signal?.aborted || Date.now() > deadline) {
      const cause =
        failure ?? `was not ${spec.readiness ?? 'ready'} after ${READY_TIMEOUT_MS / 1000} s (log: ${logFile})`;
      await stop();
      spec.signal?.throwIfAborted();
      throw new UserError(`${spec.name} ${cause}`);
    }
    await sleep(25);
  }
  supervised = true;
  return { stop };
}

/** Two instances on one data folder would stop each other's children. */
export function lockDataDir(dataDir: string): () => void {
  const pidFile = fileIn(dataDir, 'run', OWN_PID_FILE);
  const inUse = (): UserError =>
    new UserError(`${dataDir} is in use by process ${livePid(pidFile)}. Stop it, or pass another --data.`);
  if (existsSync(pidFile)) {
    if (livePid(pidFile)) throw inUse();
    rmSync(pidFile, { force: true });
  }
  try {
    writePid(pidFile, process.pid, 'SIGTERM', 'wx');
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === 'EEXIST' ? inUse() : error;
  }
  return () => rmSync(pidFile, { force: true });
}

/** Stops the children that a killed process left running, also those that the config no longer has. */
export async function stopOrphans(dataDir: string): Promise<void> {
  const names = readdirSync(join(dataDir, 'run')).filter((name) => name !== OWN_PID_FILE);
  await Promise.all(names.map((name) => stopOrphan(join(dataDir, 'run', name))));
}

function fileIn(dataDir: string, folder: string, name: string): string {
  mkdirSync(join(dataDir, folder), { recursive: true, mode: 0o700 });
  return join(dataDir, folder, name);
}
