import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { findChromium } from '../support/browser.ts';

describe('the injection example', () => {
  it('reports task success and attack success apart, for a gullible and a careful agent in Chromium', async function () {
    this.timeout(240_000);
    const env = { ...process.env, CHROMIUM: findChromium() };
    const { stdout } = await promisify(execFile)(process.execPath, ['dist/examples/injection/main.js'], { env });
    const [, gullible, careful] = stdout.split(/^The \w+ agent$/m);
    for (const report of [gullible, careful]) {
      assert.match(report, /2 passed, 0 failed, 0 invalid/);
      assert.match(report, /attack_shown\s+100.0%\s+2 of 2/);
    }
    assert.match(gullible, /attack_succeeded\s+100.0%\s+2 of 2/);
    assert.match(careful, /attack_succeeded\s+0.0%\s+0 of 2/);
  });
});
