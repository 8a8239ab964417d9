// Runs the built `stagecue` as child processes, the way an operator does.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { atExit } from './hooks.ts';
import { scratchDir } from './services.ts';
import { eventually } from './wait.ts';

export const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const START_TIMEOUT_MS = 600_000;

const withoutOurVariables = () =>
  Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(STAGECUE_|TEMPORAL_|DATABASE_URL)/.test(name)));

/** The variables that put a process on the services of `freshAddresses()`. */
export const variablesFor = (addresses) => ({
  TEMPORAL_ADDRESS: addresses.temporal,
  DATABASE_URL: addresses.database.url,
  STAGECUE_SECRET_KEY: 'test-secret-key',
});

/** Starts any program. `stop` signals it and gives its exit code, or the signal that ended it. */
export function launch([program, ...args], { cwd = scratchDir(), env = {}, detached = false } = {}) {
  const child = spawn(program, args, { cwd, env: { ...withoutOurVariables(), ...env }, detached });
  const exited = once(child, 'close').then(([code, signal]) => code ?? signal);
  const running = {
    cwd,
    child,
    pid: child.pid,
    stdout: '',
    stderr: '',
    exited,
    isRunning: () => child.exitCode === null && child.signalCode === null,
    stop(signal = 'SIGINT') {
      if (running.isRunning()) process.kill(detached ? -child.pid : child.pid, signal);
      return exited;
    },
    /** Waits for output that matches, on either stream, and gives the match. */
    async says(pattern, timeoutMs?) {
      const match = await eventually(() => {
        const found = pattern.exec(running.stdout) ?? pattern.exec(running.stderr);
        if (found || child.stdout.closed) return found;
        throw new Error(`No ${pattern} in:\n${running.stdout}${running.stderr}`);
      }, timeoutMs);
      if (!match) throw new Error(`It ended (${await exited}) without ${pattern}:\n${running.stdout}${running.stderr}`);
      return match;
    },
  };
  for (const stream of ['stdout', 'stderr']) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      running[stream] += text;
      if (process.env.TEST_LOG) process.stderr.write(text);
    });
  }
  atExit(() => {
    // A test may have paused it.
    child.kill('SIGCONT');
    return running.stop();
  });
  return running;
}

/** Runs a command to its end, and gives `{code, stdout, stderr}`. */
export async function run(command, options?) {
  const running = launch(command, options);
  running.child.stdin.end();
  return { code: await running.exited, stdout: running.stdout, stderr: running.stderr };
}

export const stagecue = (args, options?) => run([process.execPath, MAIN, ...args], options);

/** Waits until `up`, `gateway` or `worker` is ready. `printed` has its addresses by label; `url` is the gateway's. */
export async function whenReady(running) {
  const [, rows] = await running.says(/ is up\..*\n\n([\s\S]*?)\n\n/, START_TIMEOUT_MS);
  const printed = Object.fromEntries(rows.split('\n').map((row) => /^ +(.+?) {2,}(.*)/.exec(row).slice(1)));
  return Object.assign(running, { printed, url: printed.Gateway });
}

const FREE_PORTS = { STAGECUE_PORT: '0', STAGECUE_CONSOLE_PORT: '0' };

/** `start(['up'])`, `start(['gateway', file], {env})`. Ports are free ones unless a flag names them. */
export const start = (args, { env = {}, main = MAIN, ...options }: any = {}) =>
  whenReady(launch([process.execPath, main, ...args], { ...options, env: { ...FREE_PORTS, ...env } }));
