import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import which from 'which';
import { signalGroup } from '../../lib/process-group.ts';
import { type Agent, type AgentLink, boundedOutput } from './agent.ts';
import { AgentError } from './errors.ts';
import type { Backstage } from './sandbox/backstage.ts';
import { findSandbox } from './sandbox/index.ts';
import type { Command, Launched } from './sandbox/launch.ts';

/** A list of what passes, since the worker's other variables hold tokens and database passwords. */
export const INHERITED = ['PATH', 'HOME', 'USER', 'LOGNAME', 'SHELL', 'TMPDIR', 'TZ', 'LANG', 'LC_ALL', 'TERM'];
const KILL_AFTER_MS = 2000;
const STDERR_CHARS = 2000;

export const fromWorker = (names: string[]): Command['env'] =>
  Object.fromEntries(Object.entries(process.env).filter(([name]) => names.includes(name))) as Command['env'];

/** In a process group of its own, so that what it starts ends with it. */
function launchTrusted({ program, args, cwd, env }: Command): Launched {
  const child = spawn(program, args, { cwd, env, detached: true });
  return { child, signal: (name) => signalGroup(child.pid, name), hasRun: () => true };
}

/** Fails as `spawn` would, which in a sandbox only sees the sandbox's own program. */
function requireProgram({ program, cwd, env }: Command): void {
  const folders = program.includes('/') ? [''] : (env.PATH ?? '').split(delimiter);
  const candidates = folders.map((folder) => resolve(cwd, folder, program));
  accessSync(cwd);
  accessSync(
    candidates.find((path) => which.sync(path, { nothrow: true })) ?? (candidates[0] as string),
    constants.X_OK,
  );
}

export const commandLink = (
  [program = '', ...args]: string[],
  agent: Agent,
  backstage: () => Promise<Backstage>,
): AgentLink => ({
  async check() {
    if (agent.sandbox !== false) await findSandbox();
  },

  async start(task, { runId, automationId, signal }) {
    const granted = { ...fromWorker(agent.passEnv ?? []), ...agent.env };
    const env = { ...fromWorker(INHERITED), ...granted, RUN_ID: runId, AUTOMATION_ID: automationId };
    const command = { program, args, cwd: resolve(agent.cwd ?? ''), env };
    let launched: Launched;
    try {
      if (agent.sandbox === false) launched = launchTrusted(command);
      else {
        requireProgram(command);
        launched = await (await findSandbox())(command, granted, await backstage());
      }
      if (launched.child.pid === undefined) await once(launched.child, 'spawn');
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      const isLasting = code === 'ENOENT' || code === 'EACCES';
      throw new AgentError(`could not start ${program} (${code ?? message})`, isLasting ? 'refused' : 'not-sent');
    }
    const { child } = launched;

    const output = boundedOutput(agent.maxOutputBytes);
    let stderr = '';
    child.stdout.on('data', output.add);
    child.stderr.setEncoding('utf8').on('data', (text) => {
      stderr = (stderr + text).slice(-STDERR_CHARS);
    });
    // A command need not read its task.
    child.stdin.on('error', () => {}).end(task);

    let killer: NodeJS.Timeout | undefined;
    const stop = (): void => {
      launched.signal('SIGTERM');
      killer ??= setTimeout(() => {
        launched.signal('SIGKILL');
        // A process that left the group may still hold the pipes.
        child.stdout.destroy();
        child.stderr.destroy();
      }, KILL_AFTER_MS);
    };
    child.once('exit', stop);
    signal.addEventListener('abort', stop);
    if (signal.aborted) stop();
    const [code, killedBy] = await once(child, 'close');
    clearTimeout(killer);
    signal.removeEventListener('abort', stop);
    launched.signal('SIGKILL');

    signal.throwIfAborted();
    if (code === 0) return output.read();
    if (!launched.hasRun())
      throw new AgentError(`could not start ${program} in its sandbox (${stderr.trim().split('\n')[0]})`, 'refused');
    const how = killedBy ? `was ended by ${killedBy}` : `exited with status ${code}`;
    return { ...output.read(), failure: `${program} ${how}${stderr.trim() && `: ${stderr.trim()}`}` };
  },
});
