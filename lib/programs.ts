// What it takes to end a program that we started, also after we were killed ourselves.
import type { ChildProcess } from 'node:child_process';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { signalGroup } from './process-group.ts';
import { groupRuns, startTime } from './processes.ts';

const STOP_TIMEOUT_MS = 5000;

/** The line of its last output most likely to say why it ended: Node prints a stack and its version after that. */
export function complaintIn(logFile: string, from: number): string {
  const output = existsSync(logFile) ? readFileSync(logFile).subarray(from).subarray(-4096).toString() : '';
  const lines = output.trim().split('\n');
  return lines.findLast((line) => /^\w*Error\b/.test(line)) ?? (lines.at(-1) || 'no output');
}

export function writePid(pidFile: string, pid: number, stopSignal: NodeJS.Signals, flag = 'w'): void {
  writeFileSync(pidFile, `${pid}\n${startTime(pid)}\n${stopSignal}`, { flag });
}

export function livePid(pidFile: string): number | undefined {
  if (!existsSync(pidFile)) return undefined;
  const [pid, started] = readFileSync(pidFile, 'utf8').split('\n');
  return started && startTime(Number(pid)) === started ? Number(pid) : undefined;
}

async function stopGroup(pid: number, signal: NodeJS.Signals, isAlive: () => boolean): Promise<void> {
  signalGroup(pid, signal);
  const deadline = Date.now() + STOP_TIMEOUT_MS;
  while (isAlive() && Date.now() < deadline) await sleep(20);
  signalGroup(pid, 'SIGKILL');
  // What it started may hold a port or a file too.
  while (isAlive() || (signalGroup(pid, 'SIGKILL') && groupRuns(pid))) await sleep(20);
}

export async function stopOrphan(pidFile: string): Promise<void> {
  const pid = livePid(pidFile);
  if (pid) {
    const stopSignal = readFileSync(pidFile, 'utf8').split('\n')[2] as NodeJS.Signals;
    await stopGroup(pid, stopSignal, () => livePid(pidFile) !== undefined);
  }
  rmSync(pidFile, { force: true });
}

export async function stopChild(child: ChildProcess, signal: NodeJS.Signals): Promise<void> {
  if (child.pid) await stopGroup(child.pid, signal, () => child.exitCode === null && child.signalCode === null);
}
