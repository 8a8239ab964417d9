// Python's MCP client runs one script against the reference server, directly and through the gateway.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { scratchDir } from '../support/services.ts';
import { newEnv, troubles } from '../support/stack.ts';
import { EVERYTHING, startBridged } from '../upstreams/stdio.ts';
import { startEverything } from '../upstreams/support.ts';
import { pythonBin } from './python.ts';

async function seenAt(url) {
  const args = [join(import.meta.dirname, 'mcp_script.py'), url];
  const { stdout } = await promisify(execFile)(join(pythonBin(), 'python'), args, { env: { HOME: scratchDir() } });
  const seen = JSON.parse(stdout);
  // Tasks are not passed on.
  delete seen.initialize.capabilities.tasks;
  return seen;
}

describe("Python's MCP client", () => {
  it('cannot tell the gateway from server-everything, over HTTP or stdio', async () => {
    const { url } = await startEverything();
    const direct = await seenAt(url);
    assert.match(direct['trigger-sampling-request'].content[0].text, /a sample for/);
    assert.equal(direct.progress.length, 3);
    const env = await newEnv({ servers: { everything: { url, allowShared: true } } });
    const bridged = await startBridged([EVERYTHING], { roots: true });
    for (const rollout of [await env.rollout(), await env.rollout({ servers: { everything: bridged.url } })]) {
      assert.deepEqual(await seenAt(`${rollout.url}/mcp`), direct);
      assert.deepEqual(await troubles(rollout), []);
    }
  });
});
