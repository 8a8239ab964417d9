// Runs the tests in two processes, each with services of its own. They mostly wait, so two cores are enough.
// The suite `apps` has the folders listed below, and `core` is the rest.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { findChromium } from './support/browser.ts';
// Installs Temporal and Postgres, which two processes must not do at once.
import './support/services.ts';

findChromium();

const APPS = [
  'automations',
  'console',
  'copies',
  'episodes',
  'injection',
  'operations',
  'operator',
  'tasks',
  'upstreams',
  'validity',
];

const [suite, ...flags] = process.argv.slice(2);
const files = readdirSync('test', { recursive: true })
  .filter((name) => name.endsWith('.test.ts'))
  .map((name) => join('test', name))
  .filter((file) => APPS.includes(file.split('/')[1]) === (suite === 'apps'))
  .sort();
const isFirst = (file) => /^test\/(gateway|validity|activities|triggers|copies|injection|operations)\//.test(file);

/** The first half is shown as it runs, and the second after it. */
async function run(half, isShown) {
  const mocha = spawn(process.execPath, ['node_modules/mocha/bin/mocha.js', ...half, ...flags]);
  let output = '';
  for (const stream of [mocha.stdout, mocha.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => {
      output += text;
      if (isShown) process.stdout.write(text);
    });
  }
  const [code] = await once(mocha, 'close');
  return { hasPassed: code === 0, output };
}

const [first, second] = await Promise.all([
  run(files.filter(isFirst), true),
  run(files.filter((file) => !isFirst(file))),
]);
process.stdout.write(second.output);
// Its failures would be hundreds of lines up by now.
if (!first.hasPassed)
  console.log(
    `The first half failed:\n${/^.*\d+ passing[\s\S]*/m.exec(first.output)?.[0] ?? first.output.slice(-8000)}`,
  );
process.exitCode = first.hasPassed && second.hasPassed ? 0 : 1;
