// The three ways in which a copy comes to be: a command that listens, one that speaks MCP on its pipes, or `create`.
import { randomInt } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import getPort from 'get-port';
import { isObject } from '../../lib/issues.ts';
import { isListening } from '../../lib/ports.ts';
import type { SiteProxy } from '../../lib/proxy.ts';
import { jsonOrText } from '../../triggers/paths.ts';
import { httpUrl } from '../../triggers/schema/fields.ts';
import { bridgeStdio } from '../../upstreams/stdio-bridge.ts';
import type { CopyFolder } from './folders.ts';
import { type Behind, forwardTo } from './front.ts';
import type { Program, ProgramSpec } from './program.ts';
import type { Recipe } from './recipe.ts';

export const LOOPBACK = '127.0.0.1';
/** Below the ports that the system hands out, so that no connection takes one before its program listens. */
const PORTS = [20_000, 32_000] as const;
const POLL_MS = 20;

export interface Making {
  recipe: Recipe;
  folder: CopyFolder;
  proxy: SiteProxy;
  created: Set<string>;
  /** Aborts when the copy is released, or takes too long to start. */
  signal: AbortSignal;
  /** It is stopped when the copy ends. */
  run(name: ProgramSpec['name'], talks?: ProgramSpec['talks']): Program;
  defer(stop: () => unknown): void;
  port: number;
}

export interface Started extends Pick<Behind, 'serve' | 'isAlive'> {
  /** The path and query of the app's address. */
  path: string;
  /** Resolves, with the cause, if the copy's process ends. */
  died?: Promise<string>;
}

export async function freePort(claim: (port: number) => Promise<boolean>): Promise<number> {
  for (;;) {
    const port = await getPort({ host: LOOPBACK, port: randomInt(...PORTS) });
    if (port < PORTS[1] && (await claim(port))) return port;
  }
}

const deathOf = ({ ended }: Program): Promise<string> => ended.then(({ how }) => how);

/** Rejects with the cause if the program ends first. */
const beforeEnd = (program: Program, work: Promise<void>): Promise<void> =>
  Promise.race([work, deathOf(program).then((how) => Promise.reject(new Error(how)))]);

async function listeningAt({ proxy, signal }: Making, url: URL): Promise<Started> {
  const isAlive = (): Promise<boolean> => isListening(url.href);
  while (!(await isAlive())) await sleep(POLL_MS, undefined, { signal });
  return { serve: forwardTo(proxy, url), isAlive, path: url.pathname.replace(/\/$/, '') + url.search };
}

async function startListener(making: Making): Promise<Started> {
  const program = making.run('command');
  const url = new URL(`http://${LOOPBACK}:${making.port}${making.recipe.kind === 'server' ? '/mcp' : ''}`);
  const starting = listeningAt(making, url);
  await beforeEnd(program, starting.then());
  // Its process says whether it lives. A connection could also fail because it is busy.
  return { ...(await starting), isAlive: async () => true, died: deathOf(program) };
}

async function startStdio({ run, defer }: Making): Promise<Started> {
  const program = run('command', 'pipes');
  const bridge = bridgeStdio(program.child.stdin as Writable, program.child.stdout as Readable);
  defer(bridge.close);
  // A closed pipe comes before the exit that explains it.
  await beforeEnd(
    program,
    bridge.ready.catch(() => program.ended.then(() => sleep(0))),
  );
  return {
    async serve(request, response) {
      bridge.listener(request, response);
      await finished(response).catch(() => {});
    },
    isAlive: async () => true,
    path: '/mcp',
    died: deathOf(program),
  };
}

async function startCreated(making: Making): Promise<Started> {
  const file = join(making.folder.root, 'created.json');
  const { isSuccess, how } = await making.run('create', { file }).ended;
  if (!isSuccess) throw new Error(how);
  const printed = (await readFile(file, 'utf8')).trim();
  // Tools such as docker print lines of their own first.
  const answers = [printed, ...printed.split('\n').reverse()].map(jsonOrText);
  const url = httpUrl.safeParse(answers.find(isObject)?.url).data;
  if (!url) throw new Error('its create printed no line such as {"url": "http://127.0.0.1:8000"}');
  const { created, defer, signal } = making;
  if (created.has(url))
    throw new Error('its create printed the address of another copy; give each its own, as with {port}');
  signal.throwIfAborted();
  created.add(url);
  defer(() => created.delete(url));
  return listeningAt(making, new URL(url));
}

export function startApp(making: Making): Promise<Started> {
  const { create, isStdio } = making.recipe;
  if (create) return startCreated(making);
  return isStdio ? startStdio(making) : startListener(making);
}
