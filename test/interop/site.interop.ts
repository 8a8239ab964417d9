import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { checkSite } from '../../site/index.ts';
import { cleanUp, ROLE_KEY, ROOT, spawnExample, spawnSite, startClock } from '../site/support.ts';
import { pythonBin } from './python.ts';

const interpreter = () => join(pythonBin(), 'python');
const python = async (...args) => (await promisify(execFile)(interpreter(), args, { cwd: ROOT })).stdout.trim();
const namesWith = (status, { checks }) => checks.filter((check) => check.status === status).map(({ name }) => name);

describe('sites and the Python protocol package', () => {
  afterEach(cleanUp);

  for (const name of ['booking', 'notes']) {
    it(`${name} passes our checker with --strict`, async () => {
      const report = await checkSite((await spawnExample(name)).url, { strict: true, roleKey: ROLE_KEY });
      assert.equal(report.exitCode, 0, JSON.stringify(report.checks));
    });

    it(`${name} passes the Python checker with --strict, in a release that has one`, async function () {
      const found = await python(
        '-c',
        "import importlib.util; print(importlib.util.find_spec('agentenv_protocol.website'))",
      );
      if (found === 'None') this.skip();
      await python('-m', 'agentenv_protocol.website.conformance', (await spawnExample(name)).url, '--strict');
    });

    it(`${name} is loaded, read and synced by the Python client`, async () => {
      const [site, clock] = [await spawnExample(name), await startClock('2031-01-01T00:00:00Z')];
      assert.deepEqual(JSON.parse(await python('test/interop/site_client.py', site.url, clock.url)), {
        name,
        emptied: {},
        state: JSON.parse(readFileSync(join(ROOT, 'examples', name, 'seed.json'), 'utf8')),
        ready: true,
        openapi: '3.1.0',
        cookie: `agentenv_session_${name}`,
        refusal: 'invalid_params',
        time: clock.time,
      });
    });
  }

  it('a site written on the Python package passes our checker with --strict', async () => {
    const site = await spawnSite(['test/interop/site_library.py'], {}, interpreter());
    const report = await checkSite(site.url, { strict: true });
    assert.equal(report.exitCode, 0, JSON.stringify(report.checks));
    assert.deepEqual(namesWith('skip', report), ['state', 'sid', 'forged_role', 'cookies']);
    assert.deepEqual((await site.get('/api/books')).json, [{ id: 1, title: 'Tide tables' }]);
  });
});
