// Plays a solution's steps through the gateway, as an agent would.

import type { CookieJar } from 'tough-cookie';
import type { Env } from '../../api/env.ts';
import type { SettleReport } from '../../api/shapes.ts';
import type { Admin } from '../../envs/admin.ts';
import { deleteEnv } from '../../envs/removal.ts';
import { makeRollout } from '../../envs/rollouts.ts';
import { settle } from '../../envs/settle.ts';
import { causeOf } from '../../lib/cause.ts';
import { createHttpClient, type HttpClient } from '../../lib/http.ts';
import { isObject } from '../../lib/issues.ts';
import { speltJson } from '../../lib/python.ts';
import type { Start } from '../../store/envs/tasks.ts';
import type { SolutionStep } from '../../tasks/schema.ts';
import { jsonOrText } from '../../triggers/paths.ts';
import { DEFAULT_TIMEOUT_SECONDS } from '../../triggers/schema/trigger.ts';
import { render } from '../../triggers/templates.ts';
import { Browser, newJar } from '../../upstreams/browser.ts';
import { fetchFormPage, requestFor } from '../../upstreams/site-requests.ts';
import { renderRequest } from '../actions/kinds/http.ts';

export type CallStep = Extract<SolutionStep, { type: string }>;

export interface Played {
  report: SettleReport;
  answer?: string;
  /** In words, each step that was answered with an error. */
  refused: string[];
}

const timeoutMs = DEFAULT_TIMEOUT_SECONDS * 1000;

export const stepLabel = (step: CallStep): string =>
  step.type === 'tool' ? step.tool : `${step.method} ${step.app} ${step.path.split('?')[0]}`;

/** It leaves no episode. If its gateway dies meanwhile, it expires. */
export async function withScratchRollout<T>(
  admin: Admin,
  parent: Env,
  start: Start,
  role: string | undefined,
  work: (rollout: Env) => Promise<T>,
): Promise<T> {
  const rollout = await makeRollout(admin, parent, { role, ttl: 'PT10M' }, start);
  try {
    return await work(rollout);
  } finally {
    await deleteEnv(admin, rollout);
  }
}

/** Visits a site through the gateway. `base` is the rollout's address. */
export function browserAt(http: HttpClient, base: string, app: string, jar: CookieJar, timeoutMs: number): Browser {
  const { origin, pathname: basePath } = new URL(`${base}/website/${app}`);
  const send: Browser['site']['send'] = ({ method, path, headers = {}, body }) =>
    http.send(origin, path, { method, headers, body, timeoutMs });
  return new Browser({ origin, basePath, send }, jar);
}

/** Lists or calls tools through the gateway. */
export async function postStep(
  http: HttpClient,
  base: string,
  step: object,
  timeoutMs: number,
): Promise<{ status: number; result: unknown }> {
  const { status, body } = await http.send(base, '/step', {
    method: 'POST',
    headers: {},
    body: speltJson(step),
    timeoutMs,
  });
  return { status, result: jsonOrText(body.toString()) };
}

/** Gives how the step was refused, if it was. */
async function playStep(http: HttpClient, base: string, jar: CookieJar, step: CallStep) {
  if (step.type === 'tool') {
    const call = { action: 'call_tool', tool_name: step.tool, arguments: render(step.args ?? {}, {}) };
    const { status, result } = await postStep(http, base, call, timeoutMs);
    if (status >= 400) return `HTTP ${status}`;
    return isObject(result) && result.isError ? 'a tool error' : undefined;
  }
  const browser = browserAt(http, base, step.app, jar, timeoutMs);
  const call = { method: step.method, ...renderRequest(step, {}), caller: { forWorld: false }, timeoutMs };
  const { status } = await browser.send(await requestFor(browser, call, await fetchFormPage(browser, call), true));
  return status >= 400 ? `HTTP ${status}` : undefined;
}

export async function playSteps(admin: Admin, rollout: Env, steps: SolutionStep[]): Promise<Played> {
  const { addresses } = admin;
  const [http, jar] = [createHttpClient(), await newJar()];
  const refused: string[] = [];
  let answer: string | undefined;
  for (const [index, step] of steps.entries()) {
    if ('answer' in step) answer = step.answer;
    else {
      const how = await playStep(http, addresses.envUrl(rollout, addresses.internalUrl), jar, step).catch(causeOf);
      if (how) refused.push(`solution[${index}] (${stepLabel(step)}) got ${how}`);
    }
  }
  http.close();
  return { report: await settle(admin, rollout), answer, refused };
}
