import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { run } from '../../test/support/processes.ts';
import { scratchDir } from '../../test/support/services.ts';

interface Request {
  method?: string;
  headers?: Record<string, string>;
  body?: string;
}

const agent = new http.Agent({ keepAlive: true });

/** Lighter than fetch, which would take a good part of two cores from what is measured. */
export function request(url: string, { method = 'GET', headers, body }: Request = {}): Promise<string> {
  return new Promise((resolve, reject) => {
    const answered = async (response: http.IncomingMessage): Promise<void> => {
      const answer = await text(response);
      if (Number(response.statusCode) < 300) resolve(answer);
      else reject(new Error(`${url} answered ${response.statusCode}: ${answer}`));
    };
    http.request(url, { agent, method, headers }, answered).on('error', reject).end(body);
  });
}

export async function timed(work: () => unknown): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

/** Milliseconds for each of `count` calls, one after the other. */
export async function latencies(count: number, work: (n: number) => unknown): Promise<number[]> {
  const times: number[] = [];
  for (let n = 0; n < count; n++) times.push(await timed(() => work(n)));
  return times;
}

export const percentile = (values: number[], share: number): number =>
  values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1] as number;

export const median = (values: number[]): number => percentile(values, 0.5);

/** Calls finished per second by `callers` that each call again at once. */
export async function rate(
  callers: number,
  seconds: number,
  work: (caller: number, n: number) => unknown,
): Promise<number> {
  const deadline = performance.now() + seconds * 1000;
  let calls = 0;
  const keepCalling = async (_: unknown, caller: number): Promise<void> => {
    while (performance.now() < deadline) await work(caller, calls++);
  };
  const ms = await timed(() => Promise.all(Array.from({ length: callers }, keepCalling)));
  return (calls / ms) * 1000;
}

/** A few at a time, as a trainer's pool would. */
export async function inPool<T>(count: number, work: (n: number) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  let next = 0;
  const drain = async (): Promise<void> => {
    for (let n = next++; n < count; n = next++) results[n] = await work(n);
  };
  await Promise.all(Array.from({ length: 32 }, drain));
  return results;
}

export interface Load extends Request {
  connections?: number;
  seconds?: number;
  /** Text that every answer must contain. Checking it slows wrk, so the fastest servers go by status alone. */
  expect?: string;
  /** Keeps wrk off the core of the server under test. */
  core?: number;
}

const lua = (value: string): string => `[==[${value}]==]`;

/** `{n}` in the path, a header or the body becomes a number that no other request has. */
function wrkScript({ method = 'GET', headers = {}, body, expect }: Load, path: string): string {
  const varies = JSON.stringify([path, headers, body]).includes('{n}');
  return [
    `wrk.method = ${lua(method)}`,
    body === undefined ? '' : `wrk.body = ${lua(body)}`,
    ...Object.entries(headers).map(([name, value]) => `wrk.headers["${name}"] = ${lua(value)}`),
    varies &&
      `local n = ${Date.now() % 1e8}00000
       request = function()
         n = n + 1
         local function fill(text) return text and (tostring(text):gsub("{n}", string.format("%d", n))) end
         local headers = {}
         for name, value in pairs(wrk.headers) do headers[name] = fill(value) end
         return wrk.format(nil, fill(${lua(path)}), headers, fill(wrk.body))
       end`,
    expect &&
      `response = function(_, _, body) if not body:find(${lua(expect)}, 1, true) then print(body) os.exit(3) end end`,
    `done = function(summary, latency)
       local errors = summary.errors
       print(summary.requests, summary.duration, latency:percentile(99), errors.connect + errors.read + errors.write + errors.status)
     end`,
  ]
    .filter(Boolean)
    .join('\n');
}

export async function wrk(
  url: string,
  load: Load = {},
): Promise<{ perSecond: number; p99Ms: number; requests: number }> {
  const { connections = 32, seconds = 2, core } = load;
  const { origin } = new URL(url);
  const script = join(scratchDir(), 'load.lua');
  writeFileSync(script, wrkScript(load, url.slice(origin.length)));
  const command = ['wrk', '-t1', `-c${connections}`, `-d${seconds}s`, '--timeout', '30s', '-s', script, url];
  const { code, stdout, stderr } = await run(
    core === undefined ? command : ['taskset', '-c', String(core), ...command],
  );
  const [requests = 0, micros = 0, p99 = 0, errors] = String(stdout.trim().split('\n').at(-1)).split('\t').map(Number);
  if (code !== 0 || errors !== 0 || requests === 0) throw new Error(`Requests to ${url} failed:\n${stdout}${stderr}`);
  return { perSecond: (requests / micros) * 1e6, p99Ms: p99 / 1000, requests };
}

/** Takes turns among the contenders, so that a slow minute on the machine falls on all alike. Gives the medians. */
export async function inTurns<Name extends string>(
  rounds: number,
  contenders: Record<Name, () => Promise<number>>,
): Promise<Record<Name, number>> {
  const results = Object.entries<() => Promise<number>>(contenders).map(([name, measure]) => ({
    name,
    measure,
    values: [] as number[],
  }));
  for (let round = 0; round < rounds; round++) for (const { measure, values } of results) values.push(await measure());
  return Object.fromEntries(results.map(({ name, values }) => [name, median(values)])) as Record<Name, number>;
}

export const pin = (pid: number, core: number): void =>
  void execFileSync('taskset', ['-apc', String(core), String(pid)]);

export const residentMb = (pid: number): number =>
  Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;

export function cpuSeconds(pid: number): number {
  const fields = String(readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)).split(' ');
  // Its own, and those of its children that have ended.
  return fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / 100;
}

/** Postgres has a process for each connection. */
export const familyCpuSeconds = (pid: number): number =>
  [pid, ...readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean).map(Number)]
    .map(cpuSeconds)
    .reduce((sum, seconds) => sum + seconds);
