// Runs the tests of what differs between Node's versions on the newest one, which it installs into .scratch/.
import { execFileSync, spawnSync } from 'node:child_process';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const FILES = ['gateway/proxy', 'gateway/upgrade-offers', 'cli/embedded-database'];

// The `node` package takes its program from this one, in an install script.
const name = `node-${process.platform === 'darwin' && process.arch === 'arm64' ? 'bin-' : ''}${process.platform}-${process.arch}`;
const prefix = join(ROOT, '.scratch', 'newest-node');
// The tag `latest` is on whichever line had the last release.
const versions = JSON.parse(execFileSync('npm', ['view', name, 'versions', '--json'], { encoding: 'utf8' }));
const newest = versions
  .filter((version) => !version.includes('-'))
  .sort(new Intl.Collator('en', { numeric: true }).compare)
  .at(-1);
execFileSync('npm', ['install', '--prefix', prefix, '--ignore-scripts', '--no-audit', `${name}@${newest}`]);

const bin = join(prefix, 'node_modules', name, 'bin');
console.log(`On Node ${newest}`);
const args = ['node_modules/mocha/bin/mocha.js', ...FILES.map((file) => `test/${file}.test.ts`)];
const env = { ...process.env, PATH: bin + delimiter + process.env.PATH };
process.exitCode = spawnSync(join(bin, 'node'), args, { cwd: ROOT, env, stdio: 'inherit' }).status ?? 1;
