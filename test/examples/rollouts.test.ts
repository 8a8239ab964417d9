import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';
import { served } from '../client/support.ts';
import { cleanUp, ROLE_KEY, spawnExample } from '../site/support.ts';
import { run } from '../support/processes.ts';
import { TOKEN } from '../support/stack.ts';
import { serve } from '../support/upstreams.ts';

const EXAMPLE = fileURLToPath(new URL('../../dist/examples/rollouts/main.js', import.meta.url));
const { triggers } = parse(readFileSync(new URL('../../examples/booking/stagecue.yaml', import.meta.url), 'utf8'));

async function evaluate(id, siteUrl, count) {
  const { cue } = await served();
  await cue.env(id).put({ websites: { booking: { url: siteUrl, roleKey: ROLE_KEY } }, triggers });
  const env = { STAGECUE_URL: cue.url, STAGECUE_TOKEN: TOKEN };
  const ended = await run([process.execPath, EXAMPLE, '--env', id, '--count', String(count)], { env });
  return { ...ended, left: await cue.env(id).rollouts() };
}

describe('the rollouts example', function () {
  this.timeout(120_000);
  let site;
  before(async () => {
    site = await spawnExample('booking');
  });
  after(cleanUp);

  it('gives each scripted agent the grade that it deserves', async () => {
    const { code, stdout, stderr, left } = await evaluate('demo', site.url, 10);
    assert.equal(code, 0, stdout + stderr);
    assert.match(stdout, /6 +careful +pass\n1 +wrong-city +wrong booking\n1 +books-twice +booked twice\n/);
    assert.deepEqual(left, []);
  });

  it('notices a site that mixes rollouts up', async () => {
    const mixer = await serve((req, res) => {
      const headers = { ...req.headers, ...(req.headers['agentenv-rollout'] && { 'agentenv-rollout': 'one' }) };
      const passed = request(site.url + req.url, { method: req.method, headers }, (answer) =>
        answer.pipe(res.writeHead(answer.statusCode, answer.headers)),
      );
      req.pipe(passed);
    });
    const { code, stdout } = await evaluate('mixed', mixer.url, 2);
    assert.match(stdout, /bookings: found/);
    assert.equal(code, 1);
  });
});
