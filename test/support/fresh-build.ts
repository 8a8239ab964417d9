// Tests run the workflow bundle and the programs in dist, so mocha loads this first and rebuilds what is out of date.
import { execSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
/** One from each stage of the build, since any stage can fail or be run alone. */
const OUTPUTS = ['dist/cli/main.js', 'dist/workflow-bundle.js', 'dist/console/page/main.js'];

const changedAt = (path) => statSync(join(ROOT, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Leaves out hidden folders, where a running example keeps its data. */
const filesIn = (folder) =>
  readdirSync(join(ROOT, folder), { withFileTypes: true })
    .filter(({ name }) => !name.startsWith('.'))
    .flatMap((entry) => (entry.isDirectory() ? filesIn(join(folder, entry.name)) : [join(folder, entry.name)]));

const { include } = JSON.parse(readFileSync(join(ROOT, 'tsconfig.json'), 'utf8'));
const builtAt = Math.min(...OUTPUTS.map(changedAt));
const newer = ['package-lock.json', 'tsconfig.json', ...include.flatMap(filesIn)].find(
  (path) => changedAt(path) > builtAt,
);
if (newer) {
  console.error(`Building, since ${newer} is newer than dist`);
  execSync('npm run --silent build', { cwd: ROOT, stdio: 'inherit' });
}
