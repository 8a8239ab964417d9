import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { startRelay } from '../support/relay.ts';
import { asOperator, troubles } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { about, FIRST_NOTES, groupOf, notesEntry, notesOf, projectWith } from './support.ts';

const sh = (script) => ['sh', '-c', script];

describe('copies, with two workers on one machine', function () {
  this.timeout(120_000);
  let project;
  let gateway;
  let workers;
  let lines;
  const inProject = (name) => join(project.cwd, name);

  async function countOf(sql) {
    const client = new pg.Client(project.addresses.database.url);
    await client.connect();
    return (await client.query(sql).finally(() => client.end())).rows[0].value;
  }

  before(async () => {
    const url = '{\\"url\\": \\"http://127.0.0.1:$PORT\\"}';
    const made = {
      perRollout: {
        create: sh(`(cd app && exec "${process.execPath}" app.cjs) & echo "${url}"`),
        destroy: sh('test ! -e refuse || { touch refused; exit 1; }; sleep 3; touch "destroyed/$ROLLOUT_ID"'),
      },
      state: { command: sh('test ! -e hang || { echo $$ > hanging; sleep 600; }') },
    };
    project = await projectWith({ websites: { notes: notesEntry({ pool: 0 }), made } }, { 'destroyed/.keep': '' });
    const database = new URL(project.addresses.database.url);
    lines = await Promise.all([database.port, project.addresses.temporal.split(':')[1]].map(startRelay));
    database.port = lines[0].port;
    const relayed = { DATABASE_URL: database.href, TEMPORAL_ADDRESS: `127.0.0.1:${lines[1].port}` };
    [gateway, ...workers] = await Promise.all([
      project.start(['gateway']),
      ...[1, 2].map(() => project.start(['worker'], relayed)),
    ]);
  });
  after(() => Promise.all([gateway, ...workers].map((running) => running.stop())));

  it('outlast a time without Temporal and Postgres', async () => {
    const rollouts = await Promise.all([1, 2].map(() => gateway.env.rollout()));
    const pids = () => Promise.all([gateway.env, ...rollouts].map(async (env) => (await about(env)).pid));
    const before = await pids();
    for (const line of lines) line.cut();
    const expired = 'select count(*)::int as value from copies where lease_until < now()';
    await eventually(async () => assert.equal(await countOf(expired), 6), 60_000);
    // So that Temporal gives each copy to a second attempt, which finds its lease expired.
    lines[1].mend();
    await sleep(6000);
    lines[0].mend();
    await eventually(async () => assert.equal(await countOf(expired), 0));
    assert.equal(await countOf('select count(*)::int as value from copies where ended_at is not null'), 0);
    assert.deepEqual(await pids(), before);
    for (const rollout of rollouts) assert.deepEqual(await troubles(rollout), []);
  });

  it("let the other's second try at a slow destroy end", async () => {
    const { id } = await gateway.env.rollout();
    writeFileSync(inProject('refuse'), '');
    await asOperator(`${gateway.url}/api/envs/${id}`, 'DELETE');
    await eventually(() => assert.ok(existsSync(inProject('refused'))));
    rmSync(inProject('refuse'));
    await eventually(() => assert.ok(readdirSync(inProject('destroyed')).includes(id)), 30_000);
  });

  it('are still made while a folder cannot be removed', async () => {
    const root = dirname((await about(gateway.env)).cwd);
    const stuck = `${root.slice(0, root.lastIndexOf('-'))}-stuck`;
    mkdirSync(join(stuck, 'command.pid'), { recursive: true });
    await Promise.all(workers.map((worker) => worker.says(/EISDIR/)));
    assert.deepEqual(await notesOf(await gateway.env.rollout()), FIRST_NOTES);
    rmSync(stuck, { recursive: true });
  });

  it('leave no state command behind when their worker is killed', async () => {
    writeFileSync(inProject('hang'), '');
    const reading = gateway.env.control('GET', '/sites');
    const pid = await eventually(() => Number(/\d+(?=\n)/.exec(readFileSync(inProject('hanging'), 'utf8'))[0]));
    assert.notDeepEqual(groupOf(pid), []);
    await Promise.all([reading, ...workers.map((worker) => worker.stop('SIGKILL'))]);
    await eventually(() => assert.deepEqual(groupOf(pid), []));
  });
});
