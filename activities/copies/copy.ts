// One copy's life in the worker that holds it.
import { once } from 'node:events';
import { networkInterfaces } from 'node:os';
import type { CopyAddress } from '../../api/env-document.ts';
import { causeOf } from '../../lib/cause.ts';
import { listen } from '../../lib/listener.ts';
import { complaintIn } from '../../lib/programs.ts';
import type { SiteProxy } from '../../lib/proxy.ts';
import { newSecret } from '../../lib/secrets.ts';
import { within } from '../../lib/timing.ts';
import type { CopyRow } from '../../store/envs/copies.ts';
import { COPY_START_MS } from '../../upstreams/copies.ts';
import { watchState } from '../../upstreams/state/index.ts';
import type { CopyFolder, CopyFolders } from './folders.ts';
import { createFront } from './front.ts';
import { type ProgramSpec, startProgram } from './program.ts';
import { fillIn, fillInValues, type Recipe } from './recipe.ts';
import { freePort, LOOPBACK, type Making, type Started, startApp } from './start.ts';
import { LATE_SAVE_MS, Turns } from './turns.ts';

const DESTROY_MS = 60_000;

export interface CopyHost {
  folders: CopyFolders;
  proxy: SiteProxy;
  /** The addresses that `create` gave for the copies that this worker holds. */
  created: Set<string>;
  /** Where the fronts listen. */
  host: string;
  /** How gateways reach this worker, if not by `host`. */
  reachedAt?: string;
}

export interface Holder {
  signal: AbortSignal;
  claimPort(port: number): Promise<boolean>;
  announce(address: CopyAddress): Promise<void>;
  warn(text: string): void;
}

function programOf(recipe: Recipe, { name }: CopyRow, { dir }: CopyFolder, port?: number, own: NodeJS.ProcessEnv = {}) {
  const places = { dir, port };
  const listens = port === undefined ? {} : { HOST: LOOPBACK, PORT: String(port) };
  const env = { ...recipe.inherited, ...fillInValues(recipe.env, places), ...own, ...listens, ROLLOUT_ID: name };
  return (command: string[], isInCopy: boolean): Pick<ProgramSpec, 'command' | 'cwd' | 'env'> => ({
    command: command.map((word) => fillIn(word, places)),
    cwd: isInCopy && recipe.folder && !recipe.create ? dir : recipe.cwd,
    env,
  });
}

export const withoutSecrets = ({ secrets }: Recipe, text: string): string =>
  secrets.reduce((rest, secret) => rest.replaceAll(secret, '[secret]'), text);

/** Runs the entry's `destroy`, which must cope with a copy that is half made or gone. Rejects if it fails. */
export async function destroyCopy({ folders }: CopyHost, recipe: Recipe, row: CopyRow): Promise<void> {
  if (!recipe.destroy) return;
  const folder = await folders.make(row.id);
  const program = startProgram(folder, { name: 'destroy', ...programOf(recipe, row, folder)(recipe.destroy, false) });
  const ending = await within(DESTROY_MS, program.ended);
  await program.stop();
  if (!ending?.isSuccess)
    throw new Error(withoutSecrets(recipe, ending?.how ?? `its destroy took over ${DESTROY_MS / 1000} s`));
}

function reachableUrl({ host, reachedAt }: CopyHost, listenerUrl: string): string {
  const url = new URL(listenerUrl);
  const own = Object.values(networkInterfaces()).flatMap((each = []) => each);
  const outer = own.find(({ internal, family }) => !internal && family === 'IPv4')?.address;
  url.hostname = reachedAt ?? (host === '0.0.0.0' || host === '::' ? outer : undefined) ?? url.hostname;
  return url.origin;
}

async function startInTime(making: Making): Promise<Started> {
  const { signal, recipe, folder } = making;
  const aborted = once(signal, 'abort').then(() => Promise.reject(signal.reason));
  const started = await within(COPY_START_MS, Promise.race([startApp(making), aborted]));
  if (started) return started;
  const command = recipe.isStdio ? 'answer on its standard output' : 'listen on {port}, or PORT,';
  const what = recipe.create ? 'its create gave no address that answers' : `its command did not ${command}`;
  throw new Error(`${what} within ${COPY_START_MS / 1000} s; it printed: ${complaintIn(folder.logFile, 0)}`);
}

/** Makes the copy and serves it until the holder's signal, or its own death. Nothing of it runs any more when this ends. */
export async function holdCopy(
  host: CopyHost,
  recipe: Recipe,
  row: CopyRow,
  holder: Holder,
): Promise<{ failure?: string; isDestroyed: boolean }> {
  const ending = new AbortController();
  const signal = AbortSignal.any([holder.signal, ending.signal]);
  const [stops, programs]: [(() => unknown)[], (() => unknown)[]] = [[], []];
  let failure: string | undefined;
  try {
    const folder = await host.folders.make(row.id, recipe.folder);
    const port = recipe.isStdio ? undefined : await freePort(holder.claimPort);
    const keys = { roleKey: newSecret(), controlToken: newSecret() };
    const own = { WEBSITE_ROLE_KEY: keys.roleKey, AGENTENV_CONTROL_TOKEN: keys.controlToken };
    const spec = programOf(recipe, row, folder, port, own);
    const run: Making['run'] = (name, talks) => {
      const program = startProgram(folder, { name, talks, ...spec(recipe[name] as string[], true) });
      programs.push(program.stop);
      return program;
    };
    signal.throwIfAborted();
    const defer = (stop: () => unknown): number => stops.push(stop);
    const { proxy, created } = host;
    const app = await startInTime({ recipe, folder, proxy, created, signal, run, defer, port: port as number });

    // Only now, since what an app writes as it starts is nobody's change.
    const { command, cwd, env } = spec(recipe.state?.command ?? [], true);
    const setting = recipe.state?.command ? { ...recipe.state, command } : recipe.state;
    const state = setting && (await watchState(setting, { dir: folder.dir, scratchDir: folder.stateDir, cwd, env }));
    if (state) defer(() => state.close());
    const file = setting?.json ?? setting?.files;
    const path = state?.missingPath();
    if (path)
      holder.warn(`its state, ${path}, is not in its copy's folder, so no change is reported until the app makes it`);
    const front = createFront(keys, { ...app, turns: state && new Turns(state, file ? LATE_SAVE_MS : 0) });
    const listener = await listen({ host: host.host, port: 0 }, front, { takesWebSockets: true });
    defer(() => listener.close(0));
    await holder.announce({ url: reachableUrl(host, listener.url) + app.path, ...keys });

    signal.throwIfAborted();
    failure = await Promise.race([once(signal, 'abort').then(() => undefined), ...(app.died ? [app.died] : [])]);
  } catch (error) {
    if (!signal.aborted) failure = causeOf(error);
  }
  ending.abort();
  for (const stop of stops.reverse()) await Promise.allSettled([stop()]);
  // Before the programs end, since `destroy` may talk to what `create` left running.
  const [destroying] = await Promise.allSettled([programs.length > 0 && destroyCopy(host, recipe, row)]);
  await Promise.allSettled(programs.map((stop) => stop()));
  await host.folders.remove(row.id).catch(() => {});
  return { failure: failure && withoutSecrets(recipe, failure), isDestroyed: destroying.status === 'fulfilled' };
}
