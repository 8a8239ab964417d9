// Follows the Dockerfile without Docker. This machine's Node and system packages stand in for the base image's.
import assert from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { minimatch } from 'minimatch';
import { ROOT } from '../cli/support.ts';
import { run } from '../support/processes.ts';
import { scratchDir } from '../support/services.ts';

const linesOf = (name) => readFileSync(join(ROOT, name), 'utf8').trim().split('\n');

/** Gives the image's variables. */
export async function buildImage({ local }, buildArgs) {
  const ignored = linesOf('.dockerignore');
  const isSent = (path) => !ignored.some((pattern) => minimatch(relative(ROOT, path), pattern, { dot: true }));
  const stage = scratchDir();
  const variables = {};
  for (const line of linesOf('Dockerfile')) {
    const [instruction, ...words] = line.split(' ');
    if (instruction === 'ENV') Object.assign(variables, Object.fromEntries(words.map((word) => word.split('='))));
    if (instruction === 'RUN' && line.includes('npm')) {
      const env = { ...buildArgs, npm_config_prefix: local('/usr/local') };
      const { code, stdout, stderr } = await run(['sh', '-c', words.join(' ')], { cwd: stage, env });
      assert.equal(code, 0, stdout + stderr);
    }
    if (instruction !== 'COPY') continue;
    const isFromStage = words[0] === '--from=build';
    for (const source of words.slice(isFromStage ? 1 : 0, -1)) {
      const name = source.replace('/app/', '');
      const options = { recursive: true, verbatimSymlinks: true };
      if (isFromStage) cpSync(join(stage, name), local(`/app/${name}`), options);
      else cpSync(join(ROOT, name), join(stage, name), { ...options, filter: isSent });
    }
  }
  return variables;
}
