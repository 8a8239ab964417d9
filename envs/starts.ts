// What a rollout starts with beyond its env: a task, data and triggers.
import type { Env, Live } from '../api/env.ts';
import type { RolloutRequest, Upstream } from '../api/env-document.ts';
import { causeOf } from '../lib/cause.ts';
import { isObject, own, Refusal, suggestion } from '../lib/issues.ts';
import { listTasks, readStart, readTask, type Start } from '../store/envs/tasks.ts';
import { fillTask } from '../tasks/params.ts';
import type { Params } from '../tasks/schema.ts';
import type { RegisteredTrigger } from '../triggers/config.ts';
import { shorten } from '../triggers/labels.ts';
import { jsonOrText } from '../triggers/paths.ts';
import { checkTriggers } from '../triggers/registration.ts';
import type { Admin } from './admin.ts';
import { namesIn, requireWithinTriggerLimit } from './registry.ts';
import { isOwn, readState } from './upstreams.ts';

const DATA_PATH = '/agentenv';
const DATA_TIMEOUT_MS = 60_000;

/** `id` is a task's name, or that and a row of its variants: `rebook/3`. */
async function findTask(
  { db }: Admin,
  env: Env,
  id: string,
  params: Params = {},
): Promise<Pick<Start, 'task' | 'folder'>> {
  const [, name = id, row] = /^(.*)\/(0|[1-9]\d{0,8})$/.exec(id) ?? [];
  const found = await readTask(db, env.ref, name, row === undefined ? undefined : Number(row));
  if (!found) {
    const names = (await listTasks(db, env.ref)).map((task) => task.name);
    throw new Refusal(`env '${env.id}' has no task '${name}'${suggestion(name, names)}`, { status: 404 });
  }
  const { spec, folder, variants } = found;
  if (!found.params && (variants > 0 || row !== undefined)) {
    const known = variants > 0 ? `the variants ${name}/0 to ${name}/${variants - 1}` : 'no variants';
    throw new Refusal(`there is no task '${id}': '${name}' has ${known}`, { status: 404 });
  }
  return { task: fillTask(spec, { ...found.params, ...params }), folder: folder ?? undefined };
}

/** Undefined for a rollout that is only a copy of its env. */
export async function startFor(admin: Admin, parent: Env, request: RolloutRequest): Promise<Start | undefined> {
  const { task: id, params, data, triggers = [], labels } = request;
  if (id === undefined && !data && !labels && triggers.length === 0) return undefined;
  const found = id === undefined ? {} : await findTask(admin, parent, id, params);
  const hasOwnAddresses = Object.keys({ ...request.websites, ...request.servers }).length > 0;
  if (hasOwnAddresses && found.task?.expect.some((each) => 'same_as_solution' in each))
    throw new Refusal(`'${id}' expects same_as_solution, which cannot be played at a rollout's own addresses`);
  const start = {
    ...found,
    hasOwnAddresses,
    data: { ...found.task?.data, ...data },
    triggers: [...(found.task?.triggers ?? []), ...triggers],
    labels: labels ?? {},
  };
  const { websites } = parent.setup;
  for (const site of Object.keys(start.data).filter((each) => !own(websites, each)))
    throw new Refusal(`data.${site} is not a website of the env${suggestion(site, Object.keys(websites))}`);
  return start;
}

export const startOf = async ({ db }: Admin, { ref, setup }: Env): Promise<Start> =>
  setup.rollout?.hasStart ? readStart(db, ref) : { data: {}, triggers: [], labels: {} };

/** The env's triggers, and then the task's and the request's. */
export async function withOwnTriggers(
  admin: Admin,
  parent: Env,
  inherited: RegisteredTrigger[],
  given: Start['triggers'],
): Promise<Omit<RegisteredTrigger, 'key'>[]> {
  if (given.length === 0) return inherited;
  requireWithinTriggerLimit(inherited.length + given.length);
  const added = checkTriggers(given, parent.live.config, await namesIn(admin, parent, given));
  const taken = added.find(({ id }) => inherited.some(({ spec }) => spec.id === id));
  if (taken) throw new Refusal(`trigger '${taken.id}': the env has a trigger with this id already`);
  return [...inherited, ...added.map((spec) => ({ spec, declared: false }))];
}

async function loadSite(admin: Admin, env: Env, name: string, data: object): Promise<string | undefined> {
  const upstream = env.setup.websites[name] as Upstream;
  if (!isOwn(env, { name, upstream })) throw new Refusal('other rollouts share it');
  if (!(await admin.world.card(upstream))) throw new Refusal('it has no card, and so no way to load data');
  for (const [method, params] of [['data/reset'], ['data/add', { parts: [{ kind: 'data', data }] }]]) {
    const body = { jsonrpc: '2.0', id: 1, method, params };
    const call = { method: 'POST', target: DATA_PATH, body, control: true, timeoutMs: DATA_TIMEOUT_MS };
    const { status, text } = await admin.world.callSite(env, upstream, { ...call, caller: { forWorld: true } });
    const answer = jsonOrText(text);
    if (status !== 200 || !isObject(answer)) throw new Error(`${method} answered HTTP ${status}`);
    const { error } = answer as { error?: { message?: string; data?: { detail?: string } } };
    if (error) throw new Refusal(shorten(String(error.data?.detail ?? error.message), 300));
  }
  return (await readState(admin, env, { name, upstream })).generation;
}

/** Puts the data in place of what the env's sites have. Gives their new generations, and rejects if any fails. */
export async function loadData(admin: Admin, env: Env, data: Start['data']): Promise<Live['generations']> {
  const loads = Object.entries(data).map(async ([name, records]) => {
    const generation = await loadSite(admin, env, name, records).catch((error) => {
      const status = error instanceof Refusal ? 400 : 502;
      throw new Refusal(`the data for ${name} could not be loaded: ${causeOf(error)}`, { status });
    });
    return [name, generation];
  });
  await Promise.allSettled(loads);
  return Object.fromEntries(await Promise.all(loads));
}
