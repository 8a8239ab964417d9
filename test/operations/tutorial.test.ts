import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { ROOT } from '../cli/support.ts';
import { run, stagecue, start } from '../support/processes.ts';
import { scratchDir } from '../support/services.ts';
import { eventually } from '../support/wait.ts';

/** `…` in what the page shows stands for any text. */
const asPattern = (line) =>
  new RegExp(
    line
      .trim()
      .replace(/[$()*+.?[\\\]^{|}]/g, '\\$&')
      .replaceAll('…', '.*'),
  );

describe('the tutorial', () => {
  it('goes as it says, from init to a graded episode', async () => {
    const [first, ...steps] = readFileSync(join(ROOT, 'docs/tutorial.md'), 'utf8').matchAll(/```(\w+)\n(.*?)```/gs);
    assert.equal(first[2], 'npx stagecue init\nnpx stagecue up\n');
    const cwd = scratchDir();
    assert.equal((await stagecue(['init'], { cwd })).code, 0);
    const up = await start(['up'], { cwd });
    const config = join(cwd, 'stagecue.yaml');
    const reloads = () => (up.stdout + up.stderr).match(/reloaded/gi)?.length ?? 0;

    let printed = '';
    for (const [, language, text] of steps) {
      if (language === 'yaml') {
        const before = reloads();
        writeFileSync(config, stringify({ ...parse(readFileSync(config, 'utf8')), ...parse(text) }));
        await eventually(() => assert.ok(reloads() > before, up.stdout + up.stderr));
      } else if (language === 'sh') {
        const ended = await run(['sh', '-ec', text.replaceAll('http://127.0.0.1:7400', up.url)], { cwd });
        assert.equal(ended.code, 0, text + ended.stdout + ended.stderr);
        printed = ended.stdout;
      } else for (const line of text.trim().split('\n')) assert.match(printed, asPattern(line));
    }
    await up.stop();
  }).timeout(180_000);
});
