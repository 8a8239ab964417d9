import { type ChildProcess, type SpawnOptions, spawn, spawnSync } from 'node:child_process';
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { UserError } from '../errors.ts';

export interface ChildSpec {
  /** Names its pid file and its log in the data folder. */
  name: string;
  command: string[];
  options?: Pick<SpawnOptions, 'cwd' | 'env' | 'uid' | 'gid'>;
  stopSignal?: NodeJS.Signals;
  isReady(): Promise<boolean>;
}

export interface Child {
  stop(): Promise<void>;
}

const READY_TIMEOUT_MS = 60_000;
const STOP_TIMEOUT_MS = 5000;
const RESTART_DELAY_MS = 500;

/** Starts a program, waits until it is ready, and starts it again whenever it dies. */
export async function startChild(dataDir: string, spec: ChildSpec): Promise<Child> {
  const pidFile = fileIn(dataDir, 'run', `${spec.name}.pid`);
  const logFile = fileIn(dataDir, 'logs', `${spec.name}.log`);
  const stopSignal = spec.stopSignal ?? 'SIGTERM';
  const orphan = livePid(pidFile);
  if (orphan) await stopGroup(orphan, stopSignal, () => livePid(pidFile) !== undefined);

  let child: ChildProcess;
  let supervised = false;
  let failure: string | undefined;
  const launch = (): void => {
    const [program = '', ...args] = spec.command;
    const output = openSync(logFile, 'a');
    // Its own process group: Ctrl-C must reach us first, so that we drain before it stops.
    child = spawn(program, args, { ...spec.options, detached: true, stdio: ['ignore', output, output] });
    closeSync(output);
    if (child.pid) writePid(pidFile, child.pid);
    child.once('error', (error) => {
      failure = `could not run "${program}" (${error.message}). Install it, or fix the command`;
    });
    child.once('exit', (code, signal) => {
      failure = `exited with ${signal ?? `code ${code}`}: ${lastLine(logFile)}`;
      setTimeout(() => supervised && launch(), RESTART_DELAY_MS).unref();
    });
  };
  const stop = async (): Promise<void> => {
    supervised = false;
    if (child.pid) await stopGroup(child.pid, stopSignal, () => child.exitCode === null && child.signalCode === null);
    rmSync(pidFile, { force: true });
  };

  launch();
  const deadline = Date.now() + READY_TIMEOUT_MS;
  while (!(await spec.isReady().catch(() => false))) {
    if (failure || Date.now() > deadline) {
      const cause = failure ?? `was not ready after ${READY_TIMEOUT_MS / 1000} s`;
      await stop();
      throw new UserError(`${spec.name} ${cause} (log: ${logFile})`);
    }
    await sleep(25);
  }
  supervised = true;
  return { stop };
}

/** Two instances on one data folder would stop each other's children. */
export function lockDataDir(dataDir: string): () => void {
  const pidFile = fileIn(dataDir, 'run', 'stagecue.pid');
  const owner = livePid(pidFile);
  if (owner) throw new UserError(`${dataDir} is in use by process ${owner}. Stop it, or pass another --data.`);
  writePid(pidFile, process.pid);
  return () => rmSync(pidFile, { force: true });
}

function fileIn(dataDir: string, folder: string, name: string): string {
  mkdirSync(join(dataDir, folder), { recursive: true, mode: 0o700 });
  return join(dataDir, folder, name);
}

const lastLine = (file: string): string => readFileSync(file, 'utf8').trim().split('\n').at(-1) ?? '';

/** A pid alone may belong to another program by now; with its start time it is unique. */
function startTime(pid: number): string | undefined {
  const { stdout } = spawnSync('ps', ['-o', 'stat=,lstart=', '-p', String(pid)], {
    encoding: 'utf8',
    env: { PATH: process.env.PATH, TZ: 'UTC' },
  });
  return /^\s*[^Z\s]\S*\s+(.+)/.exec(stdout ?? '')?.[1];
}

function writePid(pidFile: string, pid: number): void {
  writeFileSync(pidFile, `${pid}\n${startTime(pid)}`);
}

function livePid(pidFile: string): number | undefined {
  if (!existsSync(pidFile)) return undefined;
  const [pid, started] = readFileSync(pidFile, 'utf8').split('\n');
  return started && startTime(Number(pid)) === started ? Number(pid) : undefined;
}

async function stopGroup(pid: number, signal: NodeJS.Signals, isAlive: () => boolean): Promise<void> {
  const send = (sent: NodeJS.Signals): void => {
    try {
      process.kill(-pid, sent);
    } catch {
      // The group has already gone.
    }
  };
  send(signal);
  const deadline = Date.now() + STOP_TIMEOUT_MS;
  while (isAlive() && Date.now() < deadline) await sleep(20);
  send('SIGKILL');
  while (isAlive()) await sleep(20);
}
