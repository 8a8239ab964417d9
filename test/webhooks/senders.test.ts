import assert from 'node:assert/strict';
import { createHmac, randomUUID } from 'node:crypto';
import { sign } from '@octokit/webhooks-methods';
import { Webhook } from 'standardwebhooks';
import Stripe from 'stripe';
import { createAccount } from '../../store/automations/accounts.ts';
import { Call } from '../../webhooks/call.ts';
import { senders } from '../../webhooks/senders/index.ts';
import { bearer, installation, post, request, startGateway } from './installation.ts';

const SECRET = 'whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw';
const mac = (secret, text, encoding: any = 'hex') => createHmac('sha256', secret).update(text).digest(encoding);
const standardHeaders = (prefix) => (secret, body, id, seconds) => ({
  [`${prefix}-id`]: id,
  [`${prefix}-timestamp`]: String(seconds),
  [`${prefix}-signature`]: `v1,b2xk ${new Webhook(secret).sign(id, new Date(seconds * 1000), body)}`,
});
const githubHeaders = async (secret, body, id) => ({
  'x-hub-signature-256': await sign(secret, body),
  'x-github-delivery': id,
});

/** Each sender's status, whether it signs the time, and its headers: from its own library where it has one. */
const SCHEMES: any = [
  ['github', 202, false, githubHeaders],
  ['gitlab', 200, false, (secret, _, id) => ({ 'x-gitlab-token': secret, 'idempotency-key': id })],
  ['gitlab', 200, true, standardHeaders('webhook')],
  [
    'sentry',
    202,
    false,
    (secret, body) => ({ 'sentry-hook-signature': mac(secret, body), 'request-id': randomUUID() }),
  ],
  [
    'stripe',
    202,
    true,
    (secret, payload, _, timestamp) => ({
      'stripe-signature': `${Stripe.webhooks.generateTestHeaderString({ payload, secret, timestamp })},v1=00`,
    }),
  ],
  [
    'slack',
    202,
    true,
    (secret, body, _, seconds) => ({
      'x-slack-request-timestamp': String(seconds),
      'x-slack-signature': `v0=${mac(secret, `v0:${seconds}:${body}`)}`,
    }),
  ],
  ['linear', 200, true, (secret, body, id) => ({ 'linear-signature': mac(secret, body), 'linear-delivery': id })],
  [
    'shopify',
    202,
    false,
    (secret, body, id) => ({ 'x-shopify-hmac-sha256': mac(secret, body, 'base64'), 'x-shopify-webhook-id': id }),
  ],
  ['standard', 202, true, standardHeaders('webhook')],
  ['standard', 202, true, standardHeaders('svix')],
];

describe('senders', () => {
  let gateway, addresses, agents;
  before(async () => ({ gateway, addresses, agents } = await installation()));
  const now = () => Math.floor(Date.now() / 1000);
  const signed = (sender, signingSecret?) =>
    gateway.create({ trigger: { type: 'webhook', sender, signingSecret }, limits: { perHour: 1 } });

  it('accept the published vectors', () => {
    const slackBody =
      'token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c';
    const github = { 'x-hub-signature-256': 'sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17' };
    const standard = {
      'webhook-id': 'msg_p5jXN8AQM9LWM0D4loKWxJek',
      'webhook-timestamp': '1614265330',
      'webhook-signature': 'v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=',
    };
    const slack = {
      'x-slack-request-timestamp': '1531420618',
      'x-slack-signature': 'v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503',
    };
    for (const [name, secret, body, headers] of [
      ['github', "It's a Secret to Everybody", 'Hello, World!', github],
      ['standard', SECRET, '{"test": 2432232314}', standard],
      ['slack', '8f742231b10e8888abcd99yyyzzz85a5', slackBody, slack],
    ] as any) {
      const verifies = (text) => senders[name].verify(new Call(headers, Buffer.from(text)), secret);
      assert.deepEqual([verifies(body), verifies(`${body} `)], [true, false], name);
    }
  });

  for (const [sender, success, signsTime, headersOf] of SCHEMES) {
    it(`${sender}: checks the signature${signsTime ? ' and its time' : ''}, and knows a repeat`, async () => {
      const hook = await signed(sender, SECRET);
      const send = async (id, seconds = now(), secret = SECRET) => {
        const body = JSON.stringify({ id, event_id: id, webhookTimestamp: seconds * 1000, more: 'é'.repeat(40_000) });
        const answer = await post(hook.url, body, await headersOf(secret, body, id, seconds));
        return [answer.status, answer.body.queued ?? answer.body.error];
      };
      const time = now();
      assert.deepEqual(
        [await send('a', time), await send('a', time), await send('b')],
        [
          [success, 1],
          [success, 0],
          [success, 1],
        ],
      );
      assert.deepEqual(await send('c', now(), 'whsec_b3RoZXI='), [401, 'invalid-token']);
      assert.equal((await post(hook.url, '{}', bearer(SECRET))).status, 401);
      for (const skew of signsTime ? [-400, 400] : [])
        assert.deepEqual(await send('d', now() + skew), [401, 'invalid-token']);
      assert.deepEqual(await hook.reasons(), signsTime ? ['expired', 'expired'] : []);
    });
  }

  it('answer handshakes, even while paused, and bound a body at 1 MiB', async () => {
    const [github, slack] = [await signed('github'), await signed('slack', SECRET)];
    const send = async (body, event) =>
      (await post(github.url, body, { ...(await githubHeaders(github.secret, body, event)), 'x-github-event': event }))
        .status;
    assert.deepEqual([await send('{}', 'ping'), await send('x'.repeat(2 ** 20), 'push')], [200, 202]);
    await send('x'.repeat(2 ** 20 + 1), 'push').catch(() => {});
    assert.deepEqual(await github.reasons(), ['handshake', 'too-large']);

    await slack.patch({ paused: true });
    const challenge = '{"type":"url_verification","challenge":"abc"}';
    const headersOf = SCHEMES.find(([name]) => name === 'slack')[3];
    const { status, body } = await post(slack.url, challenge, headersOf(SECRET, challenge, '', now()));
    assert.deepEqual([status, body], [200, { challenge: 'abc' }]);
  });

  it('keep a signing secret encrypted, unshown and in force through a patch', async () => {
    const hook = await signed('standard');
    const send = async (url, secret) =>
      (await post(url, '{}', standardHeaders('webhook')(secret, '{}', randomUUID(), now()))).status;
    assert.equal(await send(hook.url, hook.secret), 202);
    const patched = await hook.patch({ trigger: { type: 'webhook', sender: 'standard', signingSecret: SECRET } });
    const { rows } = await gateway.db.query("select a::text, encode(signing_secret, 'escape') from automations a");
    assert.ok(!JSON.stringify([patched.body, rows]).includes(SECRET));
    await hook.patch({ trigger: { type: 'webhook', sender: 'standard', filter: {} } });
    assert.deepEqual([await send(hook.url, hook.secret), await send(hook.url, SECRET)], [401, 202]);

    const misconfigured = await startGateway(addresses, agents, undefined, 'another key');
    assert.equal(await send(hook.url.replace(gateway.url, misconfigured.url), SECRET), 503);
    assert.match(misconfigured.logLines.join(), /STAGECUE_SECRET_KEY/);
    await misconfigured.stop();
  });

  it("fan an event at an account's GitHub address out to what it matches, behind 500 that it doesn't", async () => {
    const token = await createAccount(gateway.db, 'octo');
    const on = (trigger) => gateway.create({ trigger: { type: 'github', repo: 'Acme/app', ...trigger } }, token);
    const first = await on({ event: 'pull_request', labels: ['docs'] });
    for (let made = 0; made < 500; made += 10) {
      const trigger = { event: 'pull_request', ...(made % 20 ? { labels: ['other'] } : { branch: 'old' }) };
      await Promise.all(Array.from({ length: 10 }, () => on(trigger)));
    }
    const labelled = await on({ event: 'pull_request', labels: ['Bug', 'urgent'], branch: 'main' });
    const opened = await on({ event: 'pull_request.opened' });
    const pushed = await on({ event: 'push', branch: 'main' });
    assert.deepEqual([pushed.url, pushed.secret], [first.url, null]);

    const locations = [];
    const send = async (event, id, fields, secret = first.secret) => {
      const body = JSON.stringify({ repository: { full_name: 'acme/App' }, ...fields });
      const answer = await post(first.url, body, {
        ...(await githubHeaders(secret, body, id)),
        'x-github-event': event,
      });
      locations.push(answer.headers.get('location'));
      return [answer.status, answer.body.queued];
    };
    const pull = {
      action: 'opened',
      pull_request: { base: { ref: 'main' }, labels: [{ name: 'bug' }, { name: '\0' }, 1] },
    };
    assert.deepEqual(
      [await send('pull_request', '1', pull), await send('pull_request', '1', pull)],
      [
        [202, 2],
        [202, 0],
      ],
    );
    assert.deepEqual(await send('pull_request', '2', { ...pull, action: 'labeled', label: { name: 'x' } }), [200, 0]);
    assert.deepEqual(await send('push', '3', { ref: 'refs/tags/main' }), [200, 0]);
    assert.deepEqual(await send('push', '4', { ref: 'refs/heads/main' }), [202, 1]);
    for (const automation of [labelled, opened, pushed]) await automation.reach('succeeded');
    assert.deepEqual(await first.runs(), []);
    const follow = (secret) => request(gateway.publicUrl + locations[0], { headers: bearer(secret) });
    assert.deepEqual(
      [(await follow(first.secret)).body.run.id, (await follow('wrong')).status, locations[1]],
      [(await labelled.runs())[0].id, 401, locations[0]],
    );

    const { webhookSecret } = (await gateway.api('POST', '/github-secret', undefined, token)).body;
    assert.deepEqual([(await send('ping', '5', {}))[0], (await send('ping', '5', {}, webhookSecret))[0]], [401, 200]);
  });
});
