import { type ZodObject, z } from 'zod';
import { openApiDocument } from '../api/openapi.ts';
import { Clock } from '../clock.ts';
import { Copy } from '../collections/copy.ts';
import { MAIN_SID, type Universe } from '../collections/universe.ts';
import { InvalidParams } from '../errors.ts';
import { SESSION_SECONDS } from '../http/sessions.ts';
import { cleanSid, type Visit } from '../http/visit.ts';
import type { JsonObject } from '../json.ts';
import { RPC_PATH } from '../paths.ts';
import type { Runtime } from '../runtime.ts';
import { failingChecks } from './readiness.ts';

/** One method of a card extension. */
export interface Operation {
  method: 'GET' | 'POST';
  endpoint: string;
  request: ZodObject;
  run(args: JsonObject, visit: Visit): unknown;
}

const DEPLOY_TIMEOUT_SECONDS = 300;

const operation = <Shape extends z.ZodRawShape>(
  method: Operation['method'],
  path: string,
  shape: Shape,
  run: (args: z.output<ZodObject<Shape>>, visit: Visit) => unknown,
): Operation => ({
  method,
  endpoint: `${RPC_PATH}/ext/${path}`,
  request: z.strictObject(shape),
  run: run as Operation['run'],
});

export function stateOf(universe: Universe, sid: string, onlyDiff: boolean): JsonObject {
  universe.flush();
  const copy = universe.copies.get(sid) ?? new Copy(universe.main.baseline);
  const changed = [...universe.copies].filter(
    ([other, each]) => other !== MAIN_SID && Object.keys(each.diff()).length > 0,
  );
  return {
    ...(!onlyDiff && { initial_state: new Copy(copy.baseline).export(), current_state: copy.export() }),
    state_diff: copy.diff(),
    changed_by: copy.attributions(),
    changed_sessions: changed.map(([other]) => other),
    generation: universe.generation,
  };
}

export function websiteOperations(runtime: Runtime): Record<string, Operation> {
  const { name, routes, sessions, universes } = runtime;
  const openApi = openApiDocument(name, routes);
  return {
    openapi: operation('GET', 'website/openapi', {}, () => openApi),
    ready: operation('GET', 'website/ready', {}, async (_, { universe }) => {
      const problems = await failingChecks(runtime, universe);
      return { ready: problems.length === 0, problems, waited_s: process.uptime(), timeout_s: DEPLOY_TIMEOUT_SECONDS };
    }),
    session: operation(
      'POST',
      'website/session',
      { user: z.union([z.string(), z.number()]).nullish() },
      ({ user }, { scope }) => {
        const value = sessions.sign(user ?? null, scope);
        const attributes = { path: '/', max_age: SESSION_SECONDS, httpOnly: true, sameSite: 'Lax' };
        return { cookies: [{ name: sessions.cookie, value, ...attributes }], local_storage: [] };
      },
    ),
    state: operation(
      'GET',
      'website/state',
      { sid: z.string().optional(), only: z.literal('diff').optional() },
      ({ sid, only }, { universe }) => stateOf(universe, cleanSid(sid), only === 'diff'),
    ),
    restore: operation('POST', 'website/restore', {}, (_, { universe }) => {
      universe.restore();
      return { generation: universe.generation };
    }),
    release: operation('POST', 'website/release', {}, (_, { scope }) => {
      universes.release(scope);
      return {};
    }),
  };
}

export const syncTime = operation(
  'POST',
  'sync_time',
  { env_get_time_url: z.string(), timezone: z.string().nullish() },
  async ({ env_get_time_url: url, timezone }, { universe }) => {
    if (url === '') {
      await universe.setClock(undefined);
      return { env_get_time_url: url, gateway_virtual_time: null };
    }
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new InvalidParams('env_get_time_url must be an http or https URL, or "" for wall time');
    }
    const clock = new Clock({ url, timezone: timezone ?? undefined });
    const { text } = await clock.read();
    await universe.setClock(clock);
    return { env_get_time_url: url, gateway_virtual_time: text ?? null, timezone: clock.sync.timezone };
  },
);
