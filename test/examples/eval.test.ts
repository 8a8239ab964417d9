import assert from 'node:assert/strict';
import { join } from 'node:path';
import { MAIN, run, variablesFor } from '../support/processes.ts';
import { freshAddresses } from '../support/services.ts';

describe('the evaluation example', function () {
  this.timeout(180_000);

  it("grades the scripted agent on the demo's tasks", async () => {
    const command = [process.execPath, join(MAIN, '../../examples/eval/main.js'), '--attempts', '1', '--json'];
    const { code, stdout, stderr } = await run(command, { env: variablesFor(await freshAddresses()) });
    assert.equal(code, 0, stdout + stderr);
    const { evaluation, tasks } = JSON.parse(stdout);
    const failed = tasks.filter(({ attempts }) => attempts[0].state === 'fail').map(({ task }) => task);
    assert.deepEqual([evaluation.counts.pass, failed], [11, ['two-cities', 'extend-stay']]);
  });
});
