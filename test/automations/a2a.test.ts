import assert from 'node:assert/strict';
import { legacyAgent, legacyTask } from '../activities/a2a-agents.ts';
import { installation } from '../webhooks/installation.ts';

describe('a run on an A2A agent', () => {
  let gateway, addAgent;
  before(async () => ({ gateway, addAgent } = await installation()));

  async function runOn(answer, status) {
    const hook = await gateway.create({ agent: addAgent({ a2a: (await legacyAgent(answer)).url }) });
    await hook.call('body');
    return (await hook.reach(status))[0];
  }

  it('keeps the files that it gives', async () => {
    const base64 = Buffer.from([0, 255, 1]).toString('base64');
    const parts = [
      { kind: 'file', file: { bytes: base64, name: 'report.pdf', mimeType: 'application/pdf' } },
      { kind: 'file', file: { bytes: 'YQ==' } },
    ];
    const run = await runOn(() => legacyTask('completed', [{ artifactId: 'a', name: 'notes\0', parts }]), 'succeeded');
    assert.deepEqual(run.files, [
      { number: 1, name: 'report.pdf', mediaType: 'application/pdf', bytes: 3 },
      { number: 2, name: 'notes\ufffd', mediaType: 'application/octet-stream', bytes: 1 },
    ]);
    assert.match(run.result, /^File: report.pdf\n/);
    const read = (number) => gateway.api('GET', `/${run.automationId}/runs/${run.id}/files/${number}`);
    assert.deepEqual(
      [(await read(1)).body.file.base64, (await read(3)).status, (await read('x')).status],
      [base64, 404, 404],
    );
  });

  it('works with one that takes no context but its own', async () => {
    const strict = ({ params }) =>
      params.message.contextId ? { error: { code: -32602, message: 'unknown context' } } : legacyTask('completed');
    assert.equal((await runOn(strict, 'succeeded')).error, null);
  });

  it("shows the agent's own words for an error", async () => {
    const error = { code: -32602, message: 'out of credit' };
    const said = { kind: 'message', messageId: 'm', role: 'agent', parts: [{ kind: 'text', text: 'out of credit' }] };
    const answers = [
      () => ({ error }),
      () => ({ error: { ...error, code: -32603 } }),
      (_, response) => void response.writeHead(400).end(JSON.stringify({ error })),
      (_, response) => void response.writeHead(403).end('out of credit'),
      () => ({ result: { ...legacyTask('failed').result, status: { state: 'failed', message: said } } }),
    ];
    for (const run of await Promise.all(answers.map((answer) => runOn(answer, 'failed'))))
      assert.match(run.error.message, /: out of credit/);
  });
});
