// OpenEnv's validator and stock clients, and the examples of the trainers' guide, against a gateway.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { added, adds, envWith, must } from '../episodes/support.ts';
import { scratchDir } from '../support/services.ts';
import { eventually } from '../support/wait.ts';

const PACKAGES = ['openenv==0.10.0', 'inspect-ai==0.3.299'];
const ROOT = join(import.meta.dirname, '../..');
/** Apart from the other Python peers', so that neither decides the other's versions. */
const VENV = join(ROOT, '.scratch/trainers');

const execute = promisify(execFile);
const guide = readFileSync(join(ROOT, 'docs/trainers.md'), 'utf8');
const [firstEpisode, inspectRecipe] = [...guide.matchAll(/```python\n(.*?)```/gs)].map(([, code]) => code);

const write = { prompt: 'Write ${params.text}.', params: { text: 'hello' }, expect: [added('${params.text}')] };
const fails = (when) => ({ id: when.type, when, actions: [{ ...adds(''), path: '/missing' }] });
const envOf = (when, more = {}) =>
  envWith({
    tasks: { write: { ...write, variants: [{}, { text: 'bye' }] }, broken: { ...write, triggers: [fails(when)] } },
    ...more,
  });
const ON_TOOL = { type: 'action', tool: 'add' };

async function run(env, program, ...args) {
  const home = scratchDir();
  writeFileSync(join(home, 'stagecue_task.py'), inspectRecipe);
  const variables = { PATH: process.env.PATH, HOME: home, PYTHONPATH: home, OPENENV_URL: env.declared.openenv_url };
  return (await execute(join(VENV, 'bin', program), args, { cwd: home, env: variables })).stdout;
}

const runScript = async (env, name) => JSON.parse(await run(env, 'python', join(import.meta.dirname, name)));

describe('OpenEnv in Python', () => {
  before(async () => {
    await execute('python3', ['-m', 'venv', VENV]);
    await execute(join(VENV, 'bin/pip'), ['install', '--quiet', '--disable-pip-version-check', ...PACKAGES]);
  });

  it('passes openenv validate', async () => {
    const env = await envOf(ON_TOOL);
    const report = JSON.parse(await run(env, 'openenv', 'validate', '--json', '--url', env.declared.openenv_url));
    assert.equal(report.passed, true);
    assert.ok(report.criteria.length > 0 && report.criteria.every(({ passed }) => passed));
  });

  it('is played by both stock clients, and leaves no rollout', async () => {
    const env = await envOf(ON_TOOL);
    const [passes, misses, broken, { invalid, ...seen }] = await runScript(env, 'openenv_clients.py');
    assert.deepEqual(
      [passes, misses],
      [
        ['Write hello.', 1, true, 2],
        ['Write bye.', 0, true, 2],
      ],
    );
    for (const message of [broken, invalid]) assert.match(message, /the episode is invalid \(action_failed\)/);
    const tools = ['add', 'peek', 'list_website_urls', 'end_turn'];
    assert.deepEqual(seen, {
      before: tools,
      prompt: 'Write hello.',
      after: tools,
      unknown: 'tool_not_found',
      added: 'hello',
      reward: 1,
    });
    await eventually(async () => assert.equal((await must('GET', `/api/envs?parent=${env.id}`)).total, 0));
  });

  it("runs the guide's first example", async () => {
    assert.match(await run(await envOf(ON_TOOL), 'python', '-c', firstEpisode), /^Write hello\.\n.*end_turn.*\n0\n$/);
  });

  for (const [what, when, more] of [
    ["a server's tools", ON_TOOL, {}],
    ["a site's routes", { type: 'website', app: 'notes', method: 'POST' }, { servers: {} }],
  ] as const)
    it(`runs the guide's recipe for Inspect AI on ${what}`, async () => {
      for (const pin of PACKAGES) assert.ok(guide.includes(pin));
      const { samples, accuracy } = await runScript(await envOf(when, more), 'openenv_inspect.py');
      assert.deepEqual([samples['write/0'], samples['write/1'], accuracy], [1, 0, 0.5], JSON.stringify(samples));
      assert.match(samples.broken, /the episode is invalid/);
    });
});
