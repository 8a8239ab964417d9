import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { run } from '../support/processes.ts';

describe("the example of Django's admin", () => {
  it('shows whose change was whose in 20 rollouts, and catches the agents that overwrote one', async () => {
    const cwd = fileURLToPath(new URL('../..', import.meta.url));
    const { scripts } = JSON.parse(readFileSync(`${cwd}/package.json`, 'utf8'));
    // Without its build, which other tests are running from.
    const command = scripts['example:django'].replace('npm run --silent setup && ', '');
    const { code, stdout, stderr } = await run(['sh', '-c', command], { cwd });
    assert.equal(code, 0, stdout + stderr);
    assert.match(stdout, /^15 +careful +pass +email: world; last_name: agent$/m);
    assert.match(stdout, /^5 +careless +overwrote the edit +email: world, then agent; last_name: agent$/m);
  }).timeout(600_000);
});
