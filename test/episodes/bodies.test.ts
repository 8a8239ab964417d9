import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { redactRecorded } from '../../triggers/recorded.ts';
import { stagecue } from '../support/processes.ts';
import { newEnv, sharedStack, TOKEN } from '../support/stack.ts';
import { gate, startSite } from '../support/upstreams.ts';

describe('recorded bodies', () => {
  const FORM = { 'content-type': 'application/x-www-form-urlencoded' };
  const streamed = gate();
  let site;
  const rolloutWith = async (document) =>
    (await newEnv({ websites: { shop: { url: site.url, allowShared: true } }, ...document })).rollout();
  const requestsOf = async (env) => (await env.trajectory()).filter(({ event_type }) => event_type === 'http_request');

  before(async () => {
    site = await startSite({
      'POST /login': ({ text }, response) =>
        response
          .writeHead(200, { 'content-type': 'text/html', 'content-encoding': 'gzip' })
          .end(gzipSync(`<p>No: ${text}</p>`)),
      'POST /echo': ({ text }) => ({ length: text.length, session_token: 'tok-123456' }),
      'GET /events': (_, response) => {
        response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: 1\n\n');
        return streamed.opened.then(() => response.end());
      },
    });
  });

  it('are not kept by default', async () => {
    const rollout = await rolloutWith({ record: true });
    await rollout.visit('/shop/echo?q=needle', { body: { note: 'needle' } });
    assert.doesNotMatch(JSON.stringify(await rollout.trajectory()), /needle/);
  });

  it('are redacted and bounded, reach the site and its triggers whole, and are exported as HAR', async () => {
    const when = { type: 'website', app: 'shop', where: { pin: { equals: 9876 } }, repeat: true };
    const rollout = await rolloutWith({
      record: { bodies: true, redact: ['pin'] },
      triggers: [{ id: 't', when, actions: [] }],
    });
    await rollout.visit('/shop/login?next=%2Fa&api_key=k-777777', {
      body: 'user=ada&Password=hunter22',
      headers: FORM,
    });
    await rollout.visit('/shop/echo', { body: { card: { PIN: 1234 }, pin: 9876 } });
    const large = JSON.stringify({ pin: 9876, note: 'x'.repeat(300_000) });
    assert.equal(
      (await rollout.visit('/shop/echo', { body: large, headers: { 'content-type': 'application/json' } })).body.length,
      large.length,
    );
    const stream = (await fetch(`${rollout.url}/website/shop/events`)).body.getReader();
    assert.equal(Buffer.from((await stream.read()).value).toString(), 'data: 1\n\n');
    streamed.open();
    assert.equal(site.at('/login')[0].text, 'user=ada&Password=hunter22');

    const [login, small, big, events] = await requestsOf(rollout);
    assert.deepEqual(
      [login.query, login.request.text, login.response.text],
      ['next=%2Fa&api_key=[secret]', 'user=ada&Password=[secret]', '<p>No: user=ada&Password=[secret]</p>'],
    );
    assert.deepEqual(JSON.parse(small.request.text), { card: { PIN: '[secret]' }, pin: '[secret]' });
    assert.equal(JSON.parse(small.response.text).session_token, '[secret]');
    assert.deepEqual([big.request.omitted, events.response.omitted], ['too large', 'not text']);
    const { valid, triggers } = await rollout.post('/finish');
    assert.deepEqual([valid, triggers[0].fire_count], [true, 2]);

    const env = { STAGECUE_URL: (await sharedStack()).gateway.url, STAGECUE_TOKEN: TOKEN };
    const { log } = JSON.parse((await stagecue(['episode', 'export', rollout.id, '--format', 'har'], { env })).stdout);
    assert.deepEqual([log.pages[0].id, log.entries.length], [rollout.id, 4]);
    const { request, response } = log.entries[0];
    assert.deepEqual(
      [request.url, request.postData.text, response.status, response.content.text],
      ['http://shop/login?next=%2Fa&api_key=[secret]', login.request.text, 200, login.response.text],
    );
  });

  it('hold no secret that is in nested or broken JSON, and take secrets that would make a pattern backtrack', () => {
    const kept = (type, text) => JSON.stringify(redactRecorded({ request: { type, text } }, []));
    const secret = '{"password":"hunter22"}';
    for (const [type, text] of [
      [FORM['content-type'], `variables=${encodeURIComponent(secret)}`],
      ['application/json', JSON.stringify({ variables: secret })],
      ['application/json', `${secret},`],
      ['text/plain', 'password=hunter22'],
    ])
      assert.doesNotMatch(kept(type, text), /hunter22/);
    const text = JSON.stringify({ token: `${'&'.repeat(60)}x`, note: '&amp;'.repeat(100) });
    assert.match(kept('application/json', text), /\[secret].*&amp;/);
  });

  it('never keep a redacted value, wherever it is repeated', () => {
    const secret = fc.stringMatching(/^[a-z0-9&=%<>"+]{3,20}$/).map((text) => `Zq9Zq9${text}`);
    const property = fc.property(secret, fc.boolean(), (password, isJson) => {
      const text = isJson ? JSON.stringify({ user: { password } }) : String(new URLSearchParams({ password }));
      const request = { type: isJson ? 'application/json' : FORM['content-type'], text };
      const response = { type: 'text/plain', text: `${password} ${encodeURIComponent(password)}` };
      assert.doesNotMatch(JSON.stringify(redactRecorded({ request, response }, [])), /Zq9/);
    });
    fc.assert(property, { seed: 14 });
  });
});
