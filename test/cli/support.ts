import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { run } from '../support/processes.ts';
import { scratchDir } from '../support/services.ts';
import { send } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** A new folder with these files. */
export function folderWith(files) {
  const dir = scratchDir();
  for (const [name, content] of Object.entries(files)) writeFileSync(join(dir, name), content);
  return dir;
}

export function edit(file, from, to) {
  const before = readFileSync(file, 'utf8');
  const after = before.replace(from, () => to);
  assert.notEqual(after, before, `${file} has no ${from}`);
  writeFileSync(file, after);
}

/** Reads a control route with the token that the process generated. */
export async function control({ url, cwd }, path) {
  const token = readFileSync(join(cwd, '.stagecue', 'token'), 'utf8');
  const { status, body } = await send(url + path, { headers: { authorization: `Bearer ${token}` } });
  assert.equal(status, 200, JSON.stringify(body));
  return body;
}

export const statuses = async (instance) =>
  Object.fromEntries((await control(instance, '/triggers/state')).triggers.map(({ id, status }) => [id, status]));

/** Pastes a line that `up` printed into a shell. */
export async function paste({ cwd, printed }, label) {
  const { code, stdout, stderr } = await run(['sh', '-c', printed[label]], { cwd });
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout);
}

export const succeededRun = (instance) =>
  eventually(async () => {
    const { automations } = await control(instance, '/api/automations');
    const { runs } = await control(instance, `/api/automations/${automations[0].id}/runs`);
    assert.equal(runs[0]?.status, 'succeeded', JSON.stringify(runs));
    return runs[0];
  });

/** The pid of each child that `up` runs, by name. */
export function childrenOf({ cwd }) {
  const folder = join(cwd, '.stagecue', 'run');
  const names = readdirSync(folder).filter((name) => name !== 'stagecue.pid');
  return Object.fromEntries(
    names.map((name) => [name.replace('.pid', ''), Number.parseInt(readFileSync(join(folder, name), 'utf8'), 10)]),
  );
}

/** The names of those children whose process group still has a live member. */
export function stillRunning(children) {
  const rows = execFileSync('ps', ['-A', '-o', 'pgid=,stat='], { encoding: 'utf8' })
    .trim()
    .split(/\s*\n\s*/);
  const groups = new Set(rows.filter((row) => !/\sZ/.test(row)).map((row) => Number.parseInt(row, 10)));
  return Object.keys(children).filter((name) => groups.has(children[name]));
}
