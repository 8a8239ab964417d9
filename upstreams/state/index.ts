import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Piscina } from 'piscina';
import type { SiteReport } from '../../api/shapes.ts';
import { causeOf } from '../../lib/cause.ts';
import { packageRoot } from '../../store/database.ts';
import { saveOutput } from './command.ts';
import { History } from './history.ts';
import { BadData, PATIENCE_MS } from './limits.ts';
import type { Write } from './records.ts';
import { KINDS, type StateSetting } from './schema.ts';
import type { Outcome, Task } from './thread.ts';

const THREADS = 4;
const OUTPUT_FILE = 'output';

export interface StatePlace {
  /** The copy's folder. */
  dir: string;
  /** A private, empty folder outside `dir`. The caller removes it after `close`. */
  scratchDir: string;
  /** Where a `command` runs. */
  cwd: string;
  /** The whole environment of a `command`. */
  env: NodeJS.ProcessEnv;
}

/** The caller makes one call at a time, except that `close` may cut a look short. */
export interface WatchedState {
  /** Everything that changed since the last look was this actor's. If it rejects, the next look finds those changes. */
  attribute(actor: 'agent' | 'world'): Promise<void>;
  /** What the looks so far have found. */
  report(): Promise<SiteReport>;
  /** The state's path, for as long as no look has found anything there. */
  missingPath(): string | undefined;
  close(): Promise<void>;
}

let pool: Piscina<Task, Outcome> | undefined;

/** All copies share the threads. Idle ones end, and do not keep the process alive. */
function threads(): Piscina<Task, Outcome> {
  pool ??= new Piscina({
    filename: join(packageRoot, 'dist/upstreams/state/thread.js'),
    execArgv: [],
    minThreads: 0,
    maxThreads: THREADS,
    idleTimeout: 60_000,
    // libsql frees its statements from the thread's event loop, which waiting on atomics would block.
    atomics: 'disabled',
  });
  return pool;
}

/** Waits here for an app that is in the middle of a write, so that it holds no thread. */
async function lookPatiently(task: Task, signal: AbortSignal): Promise<Write[]> {
  let deadline: number | undefined;
  for (let pause = 2; ; pause = Math.min(2 * pause, 100)) {
    const outcome = await threads().run(task);
    if ('writes' in outcome) return outcome.writes;
    deadline ??= performance.now() + PATIENCE_MS;
    if (!outcome.isMidWrite || performance.now() > deadline)
      throw new (outcome.isBadData ? BadData : Error)(outcome.cause);
    await sleep(pause);
    signal.throwIfAborted();
  }
}

/** Takes the state as it is now for the initial one. */
export async function watchState(setting: StateSetting, place: StatePlace): Promise<WatchedState> {
  const { scratchDir, cwd, env } = place;
  const { command, ignore = [] } = setting;
  const kind = KINDS.find((name) => setting[name] !== undefined) as Task['kind'];
  const [dir, path] = kind === 'command' ? [scratchDir, OUTPUT_FILE] : [place.dir, setting[kind] as string];
  const history = new History();
  const closing = new AbortController();
  const { signal } = closing;
  let wasFound = false;

  async function look(isFirst: boolean): Promise<Write[]> {
    try {
      signal.throwIfAborted();
      if (command) await saveOutput(command, join(dir, path), { cwd, env, signal });
      wasFound ||= existsSync(join(dir, path));
      return await lookPatiently({ kind, dir, path, scratchDir, ignore, isFirst }, signal);
    } catch (error) {
      const where = command ? `the output of ${command[0]}` : path;
      throw new (error instanceof BadData ? BadData : Error)(`cannot read the state in ${where}: ${causeOf(error)}`);
    }
  }

  let latestLook = look(true);
  await latestLook;
  return {
    async attribute(actor) {
      history.checkLimits();
      latestLook = look(false);
      for (const write of await latestLook) history.add(write, actor);
    },
    report: async () => history.report(),
    missingPath: () => (wasFound ? undefined : path),
    async close() {
      closing.abort(new Error('it is no longer watched'));
      await Promise.allSettled([latestLook]);
    },
  };
}
