import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { sign } from '@octokit/webhooks-methods';
import { Validator } from '@seriousme/openapi-schema-validator';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { openApiDocument } from '../../client/openapi.ts';
import { ROUTES } from '../../client/routes.ts';
import { saveFiles } from '../../store/automations/files.ts';
import { stagecue } from '../support/processes.ts';
import { send, TOKEN } from '../support/stack.ts';
import { sendJson, serve } from '../support/upstreams.ts';
import { onOrders, served, settingsFor, shop } from './support.ts';

const document: any = openApiDocument('1.0.0', 'http://127.0.0.1:7400');
const operations = Object.fromEntries(
  Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => [operation.operationId, { ...operation, path, method }]),
  ),
);
const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(document, 'api');

function faultsOf({ content }, value) {
  const validate = ajv.getSchema(`api${content['application/json'].schema.$ref}`);
  return validate(value) ? '' : ajv.errorsText(validate.errors);
}

describe('the OpenAPI document', () => {
  it('is printed by the command, is valid, and has every route under a tag', async () => {
    const printed = JSON.parse((await stagecue(['openapi'])).stdout);
    assert.deepEqual(printed.paths, JSON.parse(JSON.stringify(document.paths)));
    const validator = new Validator();
    assert.deepEqual(await validator.validate(printed), { valid: true });
    validator.resolveRefs();
    assert.deepEqual(Object.keys(operations).sort(), Object.keys(ROUTES).sort());
    for (const { tags, operationId } of Object.values<any>(operations)) assert.equal(tags.length, 1, operationId);
  });

  it('refuses a misspelt trigger, as the gateway does', () => {
    const { requestBody } = operations.register;
    assert.equal(faultsOf(requestBody, { triggers: [onOrders()] }), '');
    assert.match(faultsOf(requestBody, { triggers: [{ ...onOrders(), barier: {} }] }), /additional properties/);
  });

  it("fits every route's real answer, and who may call it", async () => {
    const { cue } = await served();
    const { env, site, visit } = await shop([onOrders('/refuses')]);
    const rpc = await serve((req, res) =>
      sendJson(res, { jsonrpc: '2.0', id: 1, result: {} }, req.method === 'POST' ? 200 : 404),
    );
    await cue.env('rpc').put({ websites: { rpc: { url: rpc.url } } });
    const called = new Set();

    /** Builds the request from the document alone. */
    async function call(name, { body, raw, headers, query = '', ...params }: any = {}) {
      const { path, method, requestBody, responses, security } = operations[name];
      const url = cue.url + path.replace(/{(\w+)}/g, (_, key) => ({ env: env.id, id: env.id, ...params })[key]) + query;
      const init = { method: method.toUpperCase(), body: raw ?? body };
      if (body) assert.equal(faultsOf(requestBody, body), '', name);
      else assert.ok(!requestBody?.required, name);
      if (security.length > 0) {
        const refused = await send(url, init);
        assert.deepEqual([refused.status, faultsOf(responses.default, refused.body)], [401, ''], name);
      }
      const credential = security.length > 0 && { authorization: `Bearer ${TOKEN}` };
      const answer = await send(url, { ...init, headers: { ...credential, ...headers } });
      const described = responses[answer.status];
      assert.ok(described, `${name} answered ${answer.status} ${JSON.stringify(answer.body)}`);
      const type = answer.headers.get('content-type')?.split(';')[0];
      assert.ok(described.content ? type in described.content : !answer.body, `${name} answered ${type}`);
      if (described.content?.[type].schema) assert.equal(faultsOf(described, answer.body), '', name);
      called.add(name);
      return answer.body;
    }

    const notify = { type: 'notify', channel: 'mail', text: 'Noon' };
    await call('putEnv', {
      id: 'made',
      body: {
        websites: { shop: { url: site.url } },
        roles: { host: { open: true } },
        tasks: { idle: { prompt: 'Wait.' } },
      },
    });
    await call('setTime', { body: { virtual_time: '2030-01-01T00:00:00Z', virtual_seconds_per_real_second: 0 } });
    await call('register', {
      body: { triggers: [{ id: 'noon', when: { type: 'time', at: '2030-01-01T12:00:00Z' }, actions: [notify] }] },
    });
    await call('advance', { body: { virtual_time: '2030-01-01T01:00:00Z' } });
    await call('setRate', { body: { virtual_seconds_per_real_second: 0 } });
    await Promise.all([visit('orders'), visit('order')]);
    await call('test', { body: { app: 'shop', path: '/order' } });
    await call('step', { body: { action: 'list_tools' } });
    await call('dataPlane', { env: 'rpc', body: { jsonrpc: '2.0', id: 1, method: 'data/get' } });
    await call('roleKey', { role: 'host' });
    for (const name of ['disableTools', 'enableTools']) await call(name, { body: { role: 'host', tools: '*' } });
    const bodiless = `next settle takeNotifications time clock watchClock explain state trajectory timeline tools card sites
      listEnvs getEnv envStatus health metrics proxyCertificate configure mcpEnd`;
    for (const name of bodiless.split(/\s+/)) await call(name);
    const rollout = await call('createRollout', { body: { labels: { made: 'here' } } });
    for (const name of ['finish', 'getEpisode', 'episodeTrajectory', 'listEpisodes', 'deleteEpisode'])
      await call(name, { id: rollout.id });
    await call('listTasks');
    await call('checkTask', { id: 'made', body: { task: 'idle' } });
    await call('remove', { body: { ids: ['noon'] } });
    for (const name of ['clearClock', 'reset', 'clear', 'deleteEnv']) await call(name);

    const { evaluation } = await call('createEvaluation', { body: { agent: 'works', env: 'made' } });
    await cue.waitForEvaluation(evaluation.id);
    for (const name of [
      'listEvaluations',
      'getEvaluation',
      'evaluationResults',
      'cancelEvaluation',
      'deleteEvaluation',
    ])
      await call(name, { id: evaluation.id });

    await call('createAccount', { body: { name: 'team' } });
    await call('rotateAccountToken', { name: 'team' });
    const trigger = { type: 'webhook', filter: { 'headers.x-skip': { not: { exists: true } } } };
    const { id } = (await call('createAutomation', { body: settingsFor('works', { trigger, env: 'made' }) }))
      .automation;
    const headers = { authorization: `Bearer ${(await call('rotateWebhookSecret', { id })).webhookSecret}` };
    await call('callWebhook', { id, raw: 'hello', headers });
    await call('callWebhook', { id, raw: 'hello', headers: { ...headers, 'x-skip': '1' } });
    const runId = (await call('listRuns', { id })).runs[0].id;
    await call('getWebhookRun', { id, runId, headers, query: '?wait=20' });
    assert.equal((await call('getRun', { id, runId })).run.result.valid, true);
    await call('tryAutomation', { id, body: { body: 'hello' } });
    await call('dismissFailures', { id });
    await served().then(({ gateway }) =>
      saveFiles(gateway.db, runId, [{ name: 'a', mediaType: 'text/plain', content: Buffer.from('a') }]),
    );
    await call('getRunFile', { id, runId, number: 1 });
    await call('updateAutomation', { id, body: { agent: 'hangs', env: null } });
    await call('cancelRun', { id, runId: (await call('replayRun', { id, runId })).run.id });
    for (const name of ['runAutomation', 'listAutomations', 'getAutomation', 'listDeliveries', 'deleteAutomation'])
      await call(name, { id });
    const { webhookUrl, webhookSecret } = await call('rotateGithubSecret');
    await cue.createAutomation(settingsFor('works', { trigger: { type: 'github', repo: 'a/b', event: 'push' } }));
    const raw = '{"repository":{"full_name":"a/b"}}';
    const signed = {
      'x-github-event': 'push',
      'x-github-delivery': '1',
      'x-hub-signature-256': await sign(webhookSecret, raw),
    };
    await call('callGithubWebhook', { accountId: webhookUrl.split('/').at(-2), raw, headers: signed });

    const unchecked = Object.entries<any>(ROUTES).filter(([name, route]) => route.response && !called.has(name));
    assert.deepEqual(
      unchecked.map(([name]) => name),
      [],
    );
  });
});

describe('docs/http-api.md', () => {
  it('has a row for each route, and no others', () => {
    const rows = readFileSync(new URL('../../docs/http-api.md', import.meta.url), 'utf8').match(/^\| `[A-Z]+ .*/gm);
    const wanted = Object.entries<any>(ROUTES).map(
      ([name, { method, perEnv, path, access, summary }]) =>
        `| \`${method} ${perEnv ? '<env>' : ''}${path}\` | ${access} | \`${name}\` | ${summary} |`,
    );
    assert.deepEqual(rows.map((row) => row.replace(/ +/g, ' ')).sort(), wanted.sort());
  });
});
