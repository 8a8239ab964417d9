import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const PACKAGES = [
  'agentenv-framework==0.9.1364',
  'agentenv-framework-protocol==0.1.379',
  // The framework's gateway imports the Postgres driver even when it has no database.
  'psycopg2-binary~=2.9',
  'django==5.2.20',
  'requests~=2.32',
];
const VENV = fileURLToPath(new URL('../../.scratch/python', import.meta.url));

/** Installs the pinned Python peers on first use, and gives the virtual environment's bin folder. */
export function pythonBin(): string {
  const bin = join(VENV, 'bin');
  const stamp = join(VENV, 'installed.txt');
  const wanted = PACKAGES.join('\n');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === wanted) return bin;
  execFileSync('python3', ['-m', 'venv', '--clear', VENV], { stdio: 'inherit' });
  execFileSync(join(bin, 'pip'), ['install', '--quiet', '--disable-pip-version-check', ...PACKAGES], {
    stdio: 'inherit',
  });
  writeFileSync(stamp, wanted);
  return bin;
}
