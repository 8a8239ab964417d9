import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { type Agent, type AgentLink, boundedOutput } from './agent.ts';
import { AgentError } from './errors.ts';
import { signalGroup } from './process-group.ts';

/** A list of what passes, since the worker's other variables hold tokens and database passwords. */
const INHERITED = ['PATH', 'HOME', 'USER', 'LOGNAME', 'SHELL', 'TMPDIR', 'TZ', 'LANG', 'LC_ALL', 'TERM'];
const KILL_AFTER_MS = 2000;
const STDERR_CHARS = 2000;

export const commandLink = ([program = '', ...args]: string[], agent: Agent): AgentLink => ({
  async start(task, { runId, automationId, signal }) {
    const inherited = [...INHERITED, ...(agent.passEnv ?? [])].map((name) => [name, process.env[name]]);
    const env = { ...Object.fromEntries(inherited), ...agent.env, RUN_ID: runId, AUTOMATION_ID: automationId };
    // In a process group of its own, so that what it starts ends with it.
    const child = spawn(program, args, { cwd: agent.cwd, env, detached: true });
    await once(child, 'spawn').catch(({ code }) => {
      const isLasting = code === 'ENOENT' || code === 'EACCES';
      throw new AgentError(`could not start ${program} (${code})`, isLasting ? 'refused' : 'not-sent');
    });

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
      signalGroup(child.pid, 'SIGTERM');
      killer ??= setTimeout(() => {
        signalGroup(child.pid, 'SIGKILL');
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
    signalGroup(child.pid, 'SIGKILL');

    signal.throwIfAborted();
    if (code === 0) return output.read();
    const how = killedBy ? `was ended by ${killedBy}` : `exited with status ${code}`;
    return { ...output.read(), failure: `${program} ${how}${stderr.trim() && `: ${stderr.trim()}`}` };
  },
});
