import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { signalGroup } from '../../lib/process-group.ts';
import { COMMAND_TIMEOUT_MS, checkSize, MAX_DOCUMENT_BYTES } from './limits.ts';

interface CommandOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  signal: AbortSignal;
}

async function* withinLimit(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    checkSize(bytes, MAX_DOCUMENT_BYTES);
    yield chunk;
  }
}

/** Ends the process group if this process dies first, which closes the pipe that the shell waits on. */
const guard = (pid: number): ChildProcess =>
  spawn('/bin/sh', ['-c', 'read _; kill -KILL "-$0"', String(pid)], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  }).on('error', () => {});

/** Runs the command and saves what it prints. Its standard error may hold data or secrets, so errors leave it out. */
export async function saveOutput(command: string[], file: string, { cwd, env, signal }: CommandOptions): Promise<void> {
  const [program = '', ...args] = command;
  const child = spawn(program, args, { cwd, env, detached: true, stdio: ['ignore', 'pipe', 'ignore'] });
  const guarding = child.pid ? guard(child.pid) : undefined;
  const stop = new AbortController();
  const abort = (): void => stop.abort(signal.reason);
  signal.addEventListener('abort', abort);
  const tooSlow = new Error(`the command took longer than ${COMMAND_TIMEOUT_MS / 1000} s`);
  const timer = setTimeout(() => stop.abort(tooSlow), COMMAND_TIMEOUT_MS);

  // What it left running would hold its output open.
  const exited = once(child, 'exit', { signal: stop.signal }).finally(() => signalGroup(child.pid, 'SIGKILL'));
  const saved = pipeline(child.stdout, withinLimit, createWriteStream(file), { signal: stop.signal });
  try {
    const [[code, killedBy]] = await Promise.all([exited, saved]);
    if (code !== 0) throw new Error(`the command ${killedBy ? `was ended by ${killedBy}` : `exited with ${code}`}`);
  } catch (error) {
    throw stop.signal.reason ?? error;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', abort);
    stop.abort();
    await Promise.allSettled([exited, saved]);
    guarding?.kill('SIGKILL');
  }
}
