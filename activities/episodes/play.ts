// Plays a solution's steps through the gateway, as an agent would.

import type { Env } from '../../api/env.ts';
import type { SettleReport } from '../../api/shapes.ts';
import type { Admin } from '../../envs/admin.ts';
import { deleteEnv } from '../../envs/removal.ts';
import { makeRollout } from '../../envs/rollouts.ts';
import { settle } from '../../envs/settle.ts';
import { causeOf } from '../../lib/cause.ts';
import { createHttpClient, type HttpClient } from '../../lib/http.ts';
import { isObject } from '../../lib/issues.ts';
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

/** Gives how the step was refused, if it was. */
async function playStep(http: HttpClient, base: string, jar: Awaited<ReturnType<typeof newJar>>, step: CallStep) {
  if (step.type === 'tool') {
    const body = JSON.stringify({ action: 'call_tool', tool_name: step.tool, arguments: render(step.args ?? {}, {}) });
    const { status, body: answer } = await http.send(base, '/step', { method: 'POST', headers: {}, body, timeoutMs });
    const result = jsonOrText(answer.toString());
    if (status >= 400) return `HTTP ${status}`;
    return isObject(result) && result.isError ? 'a tool error' : undefined;
  }
  const { origin, pathname: basePath } = new URL(`${base}/website/${step.app}`);
  const send: Browser['site']['send'] = ({ method, path, headers = {}, body }) =>
    http.send(origin, path, { method, headers, body, timeoutMs });
  const browser = new Browser({ origin, basePath, send }, jar);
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
