// Runs the expectations that ask something of the world: a check, or the user's own program.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Env } from '../../api/env.ts';
import type { Admin } from '../../envs/admin.ts';
import { causeOf } from '../../lib/cause.ts';
import { signalGroup } from '../../lib/process-group.ts';
import { within } from '../../lib/timing.ts';
import type { Asked } from '../../tasks/grade.ts';
import type { Check } from '../../triggers/schema/checks.ts';
import { runCheck } from '../actions/check.ts';
import type { StepContext } from '../actions/kinds/kind.ts';
import { fromWorker, INHERITED } from '../agents/command.ts';

const GRADER_MS = 60_000;
const KEPT_CHARACTERS = 400;
/** Python and Node exit with 1 when they crash, which must not count as the agent's failure. */
const CRASHED =
  /^Traceback \(most recent call last\)|^[ |]+File ".*", line \d|^\w*Error\b.*\n\s+at |^SyntaxError|^Node\.js v\d/m;

export async function askCheck({ world }: Admin, env: Env, check: Check): Promise<Asked> {
  const signal = AbortSignal.timeout(GRADER_MS);
  const context = { world, env, values: {}, isSecret: false, signal, confirmLease: async () => {} } as StepContext;
  let found: unknown = 'the call was refused';
  try {
    const holds = await runCheck(context, check, undefined, (value) => {
      found = value;
    });
    return { holds, found };
  } catch (error) {
    return { broken: `it could not be run: ${causeOf(error)}` };
  }
}

/** Exit 0 holds, and 1 does not. */
export async function askCommand(
  [program = '', ...args]: string[],
  cwd: string | undefined,
  episode: object,
): Promise<Asked> {
  if (cwd === undefined) return { broken: 'a command is only valid in the config file' };
  const child = spawn(program, args, { cwd, env: fromWorker(INHERITED), detached: true });
  const said = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const)
    child[name].setEncoding('utf8').on('data', (text) => {
      said[name] = (said[name] + text).slice(-KEPT_CHARACTERS * 10);
    });
  // A grader need not read the episode.
  child.stdin.on('error', () => {}).end(JSON.stringify(episode));
  child.once('exit', () => signalGroup(child.pid, 'SIGKILL'));
  try {
    const ending = await within(GRADER_MS, once(child, 'close'));
    if (!ending) return { broken: `it took over ${GRADER_MS / 1000} s` };
    const [code, signal] = ending;
    if (code === 0 || (code === 1 && !CRASHED.test(said.stderr)))
      return { holds: code === 0, found: said.stdout.trim().slice(-KEPT_CHARACTERS) };
    const lines = said.stderr.trim().split('\n');
    return {
      broken: `it exited with ${signal ?? `code ${code}`}: ${lines.findLast((line) => /^[\w.]*(Error|Exception)\b/.test(line)) ?? lines.at(-1)}`,
    };
  } catch (error) {
    return { broken: `${program} could not be run (${(error as NodeJS.ErrnoException).code})` };
  } finally {
    signalGroup(child.pid, 'SIGKILL');
  }
}
