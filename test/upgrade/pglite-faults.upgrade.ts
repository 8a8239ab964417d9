// Faults that take too long for `npm test`.
import assert from 'node:assert/strict';
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { folderWith } from '../cli/support.ts';
import { start } from '../support/processes.ts';
import { sharedTemporal } from '../support/services.ts';
import { envAt, TOKEN } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { pathWithoutPostgres } from './release.ts';

/** Loaded into every thread of `up`: while the file `full` exists, a write at an offset, as Postgres makes, fails. */
const FULL_DISK = `const fs = require('node:fs');
const { writeSync } = fs;
fs.writeSync = (...args) => {
  if (typeof args[4] === 'number' && fs.existsSync(__dirname + '/full'))
    throw Object.assign(new Error('ENOSPC: no space left on device'), { code: 'ENOSPC' });
  return writeSync(...args);
};`;

/** Longer than a query may take. */
const PAUSE_MS = 33_000;
/** So that a slow machine catches up too. */
const MAX_BACKLOG = 20;
const ENVS = ['one', 'two', 'three', 'four'];

describe('stagecue up on PGlite', () => {
  let up;
  let site;

  before(async () => {
    site = await startSite();
    const cwd = folderWith({ 'full-disk.cjs': FULL_DISK });
    const env = {
      PATH: pathWithoutPostgres(),
      TEMPORAL_ADDRESS: (await sharedTemporal()).address,
      STAGECUE_TOKEN: TOKEN,
      NODE_OPTIONS: `--require "${join(cwd, 'full-disk.cjs')}"`,
    };
    up = await start(['up'], { cwd, env });
    assert.ok(existsSync(join(cwd, '.stagecue/pglite')));
  });
  after(() => up?.stop());

  /** Deals the fault under traffic. Each request that the site got must then have fired once, in order, or be reported. */
  async function assertRecoversFrom(name, fault, { mayCutOff = false } = {}) {
    const numbers = (path) => site.at(path).map(({ query }) => query.n);
    const lanes = ENVS.map((id) => ({
      env: envAt(up.url, `${name}-${id}`),
      asked: `/${name}/${id}/asked`,
      fired: `/${name}/${id}/fired`,
    }));
    for (const { env, asked, fired } of lanes) {
      const when = { type: 'website', app: 'shop', path: { equals: asked }, repeat: true };
      const action = { type: 'http', app: 'shop', method: 'POST', path: fired, query: { n: '${args.n}' } };
      const websites = { shop: { url: site.url } };
      await env.declare({ websites, triggers: [{ id: 'each', when, actions: [action] }] });
    }
    let isOver = false;
    const traffic = lanes.map(async ({ env, asked, fired }) => {
      for (let n = 0; !isOver; n++) {
        const backlog = numbers(asked).length - numbers(fired).length;
        if (backlog < MAX_BACKLOG) await env.visit(`/shop${asked}?n=${n}`).catch(() => {});
        await sleep(40);
      }
    });
    async function firesGoOn() {
      for (const { asked, fired } of lanes) {
        const wanted = numbers(asked).length + 5;
        await eventually(() => assert.ok(numbers(fired).length >= wanted, `No more fires:\n${up.stderr}`), 60_000);
      }
    }
    try {
      await firesGoOn();
      await fault();
      await firesGoOn();
    } finally {
      isOver = true;
      await Promise.all(traffic);
    }
    for (const { env, asked, fired } of lanes) {
      const { problems } = await env.settle();
      const landed = numbers(asked).filter((n) => numbers(fired).includes(n));
      assert.deepEqual(numbers(fired), landed);
      // A pause can cut off the one action that is being sent, which is then never sent again.
      const mayMiss = mayCutOff && problems.some(({ kind }) => kind === 'outcome_unknown') ? 1 : 0;
      assert.ok(numbers(asked).length - landed.length <= mayMiss, JSON.stringify(problems));
    }
  }

  it('recovers from a disk that is briefly full, with no fire lost or doubled', () =>
    assertRecoversFrom('full', async () => {
      writeFileSync(join(up.cwd, 'full'), '');
      await up.says(/No space left on device/);
      await sleep(4000);
      rmSync(join(up.cwd, 'full'));
    }));

  it('recovers from a long pause, with no fire doubled or lost unreported', () =>
    assertRecoversFrom(
      'paused',
      async () => {
        up.child.kill('SIGSTOP');
        await sleep(PAUSE_MS);
        up.child.kill('SIGCONT');
      },
      { mayCutOff: true },
    ));
});
