// Runs the tests in two processes, each with services of its own. They mostly wait, so two cores are enough.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { findChromium } from './support/browser.ts';
// Installs Temporal and Postgres, which two processes must not do at once.
import './support/services.ts';

findChromium();

const files = readdirSync('test', { recursive: true })
  .filter((name) => name.endsWith('.test.ts'))
  .map((name) => join('test', name))
  .sort();
const isFirst = (file) => /^test\/(gateway|validity|activities|triggers)\//.test(file);

/** The first half is shown as it runs, and the second after it. */
async function run(half, isShown) {
  const args = ['node_modules/mocha/bin/mocha.js', ...half, ...process.argv.slice(2)];
  const mocha = spawn(process.execPath, args, { stdio: isShown ? 'inherit' : 'pipe' });
  const output = [];
  for (const stream of [mocha.stdout, mocha.stderr]) stream?.on('data', (chunk) => output.push(chunk));
  const [code] = await once(mocha, 'close');
  return { hasPassed: code === 0, output: Buffer.concat(output) };
}

const halves = await Promise.all([run(files.filter(isFirst), true), run(files.filter((file) => !isFirst(file)))]);
for (const { output } of halves) process.stdout.write(output);
process.exitCode = halves.every(({ hasPassed }) => hasPassed) ? 0 : 1;
