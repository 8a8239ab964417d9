import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { run } from '../support/processes.ts';
import { asOperator, troubles } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { groupOf, projectWith } from './support.ts';

const inRepo = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** It counts in memory, so only a process of its own keeps one rollout's count from another's. */
const COUNTER = `
const { Server } = require(${JSON.stringify(inRepo('node_modules/@modelcontextprotocol/sdk/dist/cjs/server/index.js'))});
const { StdioServerTransport } = require(${JSON.stringify(inRepo('node_modules/@modelcontextprotocol/sdk/dist/cjs/server/stdio.js'))});
const { TOOL, GREETING } = process.env;
const server = new Server({ name: 'counter', version: '1' }, { capabilities: { tools: {} } });
let count = 0;
server.fallbackRequestHandler = async ({ method }) =>
  method === 'tools/list'
    ? { tools: [{ name: TOOL, inputSchema: { type: 'object' } }] }
    : { content: [{ type: 'text', text: JSON.stringify({ count: ++count, pid: process.pid, GREETING, argv: process.argv.slice(2) }) }] };
console.log('Listening on standard input');
server.connect(new StdioServerTransport());`;

describe('a stdio MCP server', function () {
  this.timeout(120_000);
  let up;
  async function count(env, tool = 'count') {
    const { status, body } = await env.call(tool);
    assert.equal(status, 200, JSON.stringify(body));
    return JSON.parse(body.content[0].text);
  }

  before(async () => {
    const pasted = { type: 'stdio', command: process.execPath, args: ['counter.cjs', 'two words'] };
    const servers = {
      own: { ...pasted, env: { TOOL: 'count', GREETING: '${GREETING}' } },
      common: { ...pasted, env: { TOOL: 'count_together' }, perRollout: false },
    };
    up = await (await projectWith({ servers }, { 'counter.cjs': COUNTER })).start(['up'], { GREETING: 'hello' });
  });
  after(() => up.stop());

  it("runs from another tool's entry, as one process for each rollout", async () => {
    const [one, two] = [await up.env.rollout(), await up.env.rollout()];
    await count(one);
    const first = await count(one);
    assert.deepEqual(first, { count: 2, pid: first.pid, GREETING: 'hello', argv: ['two words'] });
    assert.equal((await count(two)).count, 1);
    assert.deepEqual(await troubles(one), []);

    await one.post('/reset');
    const second = await count(one);
    assert.equal(second.count, 1);
    await eventually(() => assert.deepEqual(groupOf(first.pid), []));
    process.kill(second.pid, 'SIGKILL');
    await eventually(async () => assert.deepEqual(await troubles(one), ['site_lost_state infrastructure']));
    assert.equal((await one.call('count')).status, 500);
  });

  it('is shared with perRollout: false, and marks the rollouts that meet there', async () => {
    const [one, two] = [await up.env.rollout(), await up.env.rollout()];
    assert.deepEqual(one.created.shared, ['mcp-common']);
    await count(one, 'count_together');
    assert.equal((await count(two, 'count_together')).count, 2);
    assert.deepEqual(await troubles(one), ['site_shared scenario']);

    await up.env.post('/reset');
    assert.equal((await count(two, 'count_together')).count, 1);
  });
});

describe('a task on the filesystem server', () => {
  it("is graded on the agent's own changes to the files, and passes its check", async () => {
    const write = (path, content) => ({ type: 'tool', tool: 'write_file', args: { path, content } });
    const command = [process.execPath, inRepo('node_modules/.bin/mcp-server-filesystem'), '{dir}'];
    const files = { command, transport: 'stdio', perRollout: { copy: './app' }, state: { files: '.' } };
    const note = {
      prompt: 'Write a note.',
      triggers: [{ when: { type: 'action', tool: 'write_file' }, actions: [write('theirs.txt', 'seen')] }],
      expect: [
        { site: 'mcp-files', collection: 'files', added: { id: { equals: 'note.txt' }, content: { regex: 'hi' } } },
      ],
      solution: [write('note.txt', 'hi')],
    };
    const up = await (await projectWith({ servers: { files }, tasks: { note } })).start(['up']);
    const checked = await asOperator(`${up.url}/api/envs/default/tasks/check`, 'POST', { task: 'note' });
    assert.deepEqual(checked.body.faults, []);
    const rollout = await up.env.rollout({ task: 'note' });
    for (const path of ['note.txt', 'db.json']) await rollout.call('write_file', { path, content: 'hi' });
    const { outcome, checks } = await rollout.post('/finish');
    assert.deepEqual([outcome, checks.map(({ holds }) => holds)], ['fail', [true, false]]);
    await up.stop();
  }).timeout(120_000);
});

describe('the example of the filesystem server', () => {
  it('catches the agents that overwrote an edit', async () => {
    const env = { PATH: `${inRepo('node_modules/.bin')}:${process.env.PATH}` };
    const { code, stdout, stderr } = await run([process.execPath, inRepo('dist/examples/files/main.js')], { env });
    assert.equal(code, 0, stdout + stderr);
    assert.match(stdout, /^15 +careful +pass +content: world, then agent/m);
    assert.match(stdout, /^5 +careless +overwrote the edit +content: world, then agent/m);
  }).timeout(180_000);
});
