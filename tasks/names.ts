import { type Path, Refusal, sentence, suggestion } from '../lib/issues.ts';
import type { TriggerConfig } from '../triggers/config.ts';
import { checkTriggers, type Names } from '../triggers/registration.ts';
import { ANY_TOOL } from '../triggers/schema/when.ts';
import type { Task } from './task.ts';

/** What a task can refer to in its env. */
export interface Surroundings {
  names: Names;
  /** As reports name them: `mcp-` and the server's name. */
  servers: string[];
  config: TriggerConfig;
  triggerIds: string[];
}

const isAboutUpstream = (call: object): call is { app?: string; tool?: string } =>
  'app' in call || ('tool' in call && call.tool !== ANY_TOOL);

/** Refuses a task that names what its env lacks, or whose triggers are not valid beside the env's. */
export function checkTaskInEnv(task: Task, { names, servers, config, triggerIds }: Surroundings): void {
  function refuse(path: Path, reason: string): never {
    throw new Refusal(sentence(path, reason), { path, reason });
  }
  function requireKnown(kind: string, name: string | undefined, known: string[] | undefined, path: Path): void {
    if (name === undefined || !known || known.includes(name)) return;
    const meant = known.includes(`mcp-${name}`) ? `mcp-${name}` : name;
    refuse(path, `names unknown ${kind} '${name}'${suggestion(meant, known.slice(0, 1000))}`);
  }
  function requireReachable({ app, tool }: { app?: string; tool?: string }, path: Path): void {
    requireKnown('tool', tool, names.tools, [...path, 'tool']);
    requireKnown('website', app, names.websites, [...path, 'app']);
    if (app !== undefined && names.sites?.[app]?.hidden) refuse([...path, 'app'], 'is hidden, so no agent can call it');
  }
  const sites = [...names.websites, ...servers];

  for (const site of Object.keys(task.data)) requireKnown('site', site, sites, ['data', site]);
  for (const [index, pattern] of task.allow.entries()) {
    const site = pattern.split('.')[0] as string;
    if (!site.includes('*')) requireKnown('site', site, sites, ['allow', index]);
  }
  const ids = checkTriggers(task.triggers, config, names).map(({ id }) => id);
  const allIds = [...ids, ...triggerIds];
  for (const [index, { id, when }] of task.triggers.entries()) {
    if (id !== undefined && triggerIds.includes(id))
      refuse(['triggers', index, 'id'], "is the id of one of the env's triggers");
    requireKnown('trigger', when.after, allIds, ['triggers', index, 'when', 'after']);
  }
  for (const [index, each] of task.expect.entries()) {
    const at = ['expect', index];
    if ('site' in each) requireKnown('site', each.site, sites, [...at, 'site']);
    if ('fired' in each) requireKnown('trigger', each.fired, allIds, [...at, 'fired']);
    if ('call' in each && isAboutUpstream(each.call)) requireReachable(each.call, [...at, 'call']);
    for (const [step, { http, tool }] of 'check' in each ? each.check.steps.entries() : []) {
      requireKnown('website', http?.app, names.websites, [...at, 'check', 'steps', step, 'http', 'app']);
      requireKnown('tool', tool, names.tools, [...at, 'check', 'steps', step, 'tool']);
    }
  }
  for (const [index, step] of task.solution?.entries() ?? [])
    if ('type' in step) requireReachable(step, ['solution', index]);
}
