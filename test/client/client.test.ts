import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect, promisify } from 'node:util';
import { Stagecue, webhookUrl } from '../../client/index.ts';
import { TOKEN } from '../support/stack.ts';
import { sendJson, serve } from '../support/upstreams.ts';
import { served, settingsFor, shop } from './support.ts';

describe('the client', () => {
  it('makes, plays, settles, resets and deletes a rollout', async () => {
    const { env, visit } = await shop();
    const rollout = await env.createRollout({ ttl: 'PT5M' }, { idempotencyKey: 'one' });
    assert.equal((await env.createRollout({}, { idempotencyKey: 'one' })).id, rollout.id);
    for (const idempotencyKey of ['', ' ', 'a→b', 'a\nb'])
      await assert.rejects(env.createRollout({}, { idempotencyKey }), /must be printable ASCII/);
    assert.deepEqual(rollout.shared, ['shop']);
    await visit('orders/7', rollout.sites.shop);

    const fires = async (of) => (await of.settle()).triggers[0].fire_count;
    assert.deepEqual([await fires(rollout), await fires(env)], [1, 0]);
    assert.ok((await rollout.trajectory()).some(({ path }) => path === '/orders/7'));
    await rollout.reset();
    assert.equal(await fires(rollout), 0);
    assert.deepEqual(
      (await env.rollouts()).map(({ url }) => url),
      [rollout.url],
    );
    await rollout.delete();
    await assert.rejects(rollout.settle(), {
      name: 'StagecueError',
      status: 404,
      message: `unknown env '${rollout.id}'`,
    });
  });

  it('steps the clock, and acts as a role', async () => {
    const { env, site } = await shop([]);
    await env.clock.set({ virtual_time: '2030-01-01T00:00:00Z', virtual_seconds_per_real_second: 0 });
    await env.triggers.register({
      triggers: [{ id: 'noon', when: { type: 'time', at: '2030-01-01T12:00:00Z' }, actions: [] }],
    });
    assert.deepEqual((await env.clock.next()).due, ['noon']);
    assert.equal((await env.clock.next()).advanced, false);
    await fetch(`${(await env.get()).sites.shop}as`, { headers: await env.roleHeaders('night/porter') });
    assert.equal(site.at('/as')[0].headers['agentenv-role'], 'night/porter');
  });

  it('calls a webhook, and waits for, replays, cancels and pages through runs', async () => {
    const { cue } = await served();
    const { automation: view, webhookSecret } = await cue.createAutomation(settingsFor('works'));
    const automation = cue.automation(view.id);
    assert.equal(view.webhookUrl, webhookUrl(cue.url, view.id));
    const run = await automation.send(webhookSecret, 'héllo', { idempotencyKey: 'k' });
    assert.equal((await automation.send(webhookSecret, 'héllo', { idempotencyKey: 'k' })).id, run.id);
    const { status, payloadBytes } = await run.wait();
    assert.deepEqual([status, payloadBytes], ['succeeded', 6]);

    await automation.update({ agent: 'hangs', limits: { concurrency: 1 } });
    const replay = await run.replay();
    assert.equal((await replay.wait({ timeoutSeconds: 0.1 })).finishedAt, null);
    const waiting = await Promise.all(Array.from({ length: 200 }, () => automation.send(webhookSecret, '')));
    await waiting[0].cancel();
    assert.equal((await waiting[0].wait()).status, 'cancelled');
    const numbers = [];
    for await (const { number } of automation.runs()) numbers.push(number);
    assert.deepEqual(
      numbers,
      Array.from({ length: 202 }, (_, at) => 202 - at),
    );

    await automation.pause();
    assert.equal(await automation.send(webhookSecret, ''), undefined);
    await assert.rejects(automation.start(), { status: 409, code: 'paused', message: 'the automation is paused' });
    await automation.delete();
  });

  it('keeps an id inside its own part of the path', async () => {
    const { cue, env } = await shop([]);
    for (const id of ['', '.', '..']) await assert.rejects(cue.env(id).reset(), /is not a valid env/);
    for (const id of [`x/../${env.id}`, `${env.id}?`, `${env.id}#`, '%2e%2e'])
      await assert.rejects(cue.env(id).delete(), { status: 404 });
    assert.equal((await env.get()).id, env.id);
  });

  it('says what went wrong with a server that is gone, silent, cut off or not a gateway', async () => {
    const answers = {
      silent() {},
      cut: (res) => res.writeHead(200, { 'content-length': 9 }).write('{', () => res.destroy()),
      page: (res) => res.end('<html>'),
      proxy: (res) => res.writeHead(502).end('<html>'),
    };
    const server = await serve((req, res) => answers[req.url.split('/')[1]](res));
    const envs = (prefix, timeoutSeconds?) => new Stagecue({ url: `${server.url}/${prefix}/`, timeoutSeconds }).envs();
    await assert.rejects(envs('silent', 0.05), { code: 'ETIMEDOUT', status: undefined, isOutage: true });
    await assert.rejects(envs('cut'), { code: 'ECONNRESET', isOutage: true });
    await assert.rejects(envs('page'), { message: /is it the gateway/, isOutage: false });
    await assert.rejects(envs('proxy'), { message: 'HTTP 502 Bad Gateway', cause: '<html>', isOutage: true });
    const signal = AbortSignal.timeout(20);
    await assert.rejects(new Stagecue({ url: `${server.url}/silent` }).envs({ signal }), { name: 'TimeoutError' });
    await server.stop();
    await assert.rejects(envs('page'), (error: any) => error.isOutage && error.cause.code === error.code);
    for (const url of [undefined, 'localhost:7400', 'http://a:b@host'])
      assert.throws(() => new Stagecue({ url }), /must look like/);
  });

  it('waits as long as it asked the gateway to, whatever its own timeout', async () => {
    const { url } = await serve(async (_, res) => sendJson(res, await sleep(300, { valid: true })));
    const env = new Stagecue({ url, timeoutSeconds: 0.05 }).env();
    assert.equal((await env.settle({ timeout_seconds: 3600 })).valid, true);
    assert.deepEqual(await env.clock.next(), { valid: true });
  });

  it('waits for a run through an outage at its start, and gives the last view when the gateway goes silent', async () => {
    const run = { id: 'r', status: 'running', finishedAt: null };
    const answers = [(res) => sendJson(res, {}, 503), (res) => sendJson(res, { run })];
    const { url } = await serve((_, res) => answers.shift()?.(res));
    assert.deepEqual(await new Stagecue({ url }).automation('a').run('r').wait({ timeoutSeconds: 1 }), run);
  });

  it('gives an answer that is not JSON as text', async () => {
    assert.match(await (await served()).cue.call('metrics', {}), /^# HELP/);
  });

  it('does not show its token when logged', async () => {
    const { cue, env } = await shop([]);
    const held = [cue, env, await env.createRollout(), cue.automation('a').run('b')];
    assert.ok(!(inspect(held, { depth: 9, showHidden: true }) + JSON.stringify(held)).includes(TOKEN));
  });

  it('loads no Temporal, Postgres or Koa code', async () => {
    const hook = `export function resolve(name, context, next) {
      if (/^(@temporalio|pg|koa|@koa)/.test(name)) throw new Error('loaded ' + name);
      return next(name, context);
    }`;
    const load = (name) => {
      const script = `(await import('node:module')).register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)});
        await import('${name}');`;
      return promisify(execFile)(process.execPath, ['--input-type=module', '-e', script]);
    };
    await Promise.all([load('stagecue/client'), assert.rejects(load('stagecue/site'), /loaded @?koa/)]);
  });
});
