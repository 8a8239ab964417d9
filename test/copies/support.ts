import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { start, variablesFor } from '../support/processes.ts';
import { freshAddresses, scratchDir } from '../support/services.ts';
import { envAt, TOKEN } from '../support/stack.ts';

/** An app that knows nothing of Stagecue. It keeps notes in db.json, in the folder that it runs in. */
export const APP = `
const { readFileSync, renameSync, rmSync, writeFileSync } = require('node:fs');
const { text } = require('node:stream/consumers');
const read = () => JSON.parse(readFileSync('db.json', 'utf8'));
function save(id, fields) {
  const db = read();
  const note = db.notes.find((each) => each.id === id);
  if (note) Object.assign(note, fields);
  else db.notes.push({ id, ...fields });
  writeFileSync('db.tmp', JSON.stringify(db));
  renameSync('db.tmp', 'db.json');
}
require('node:http').createServer(async (request, response) => {
  const [, route, id] = request.url.split('/');
  if (route === 'die') process.exit(3);
  if (route === 'away') return response.writeHead(302, { location: 'http://' + request.headers.host + '/notes' }).end();
  if (route === 'about')
    return response.setHeader('content-type', 'application/json').end(JSON.stringify({ pid: process.pid, cwd: process.cwd(), argv: process.argv.slice(2), env: process.env, headers: request.headers }));
  if (route === 'late') return response.end(() => setTimeout(save, 5, Number(id), { late: true }));
  if (route === 'chatter') return response.end(writeFileSync(1, id ?? '.'.repeat(2 ** 24)));
  if (route === 'make') return response.end(writeFileSync('made.json', '{}'));
  if (route === 'unmake') return response.end(rmSync('made.json'));
  if (route === 'spoil') return response.end(writeFileSync('db.json', '{"notes": ['));
  if (route === 'flood')
    return response.end(writeFileSync('db.json', JSON.stringify({ notes: Array.from({ length: 10002 }, (_, id) => ({ id })) })));
  if (route === 'seen') save(Number(id), { seen: true });
  else if (route !== 'notes') return response.writeHead(404).end();
  if (request.method === 'POST') {
    const { pauseMs = 0, ...fields } = JSON.parse(await text(request).catch(() => '{}'));
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    save(Number(id), fields);
  }
  response.setHeader('content-type', 'application/json').end(JSON.stringify(read().notes));
}).on('upgrade', (request, socket) => {
  socket.write('HTTP/1.1 101 Switching Protocols\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n');
  socket.on('error', () => {}).pipe(socket);
}).listen(process.env.PORT, process.env.HOST);`;

export const FIRST_NOTES = [{ id: 1, text: 'first' }];

export const notesEntry = (perRollout = {}, more = {}) => ({
  command: [process.execPath, 'app.cjs', '--port={port}', '{dir}', '$(touch pwned); "x y"'],
  perRollout: { copy: './app', pool: 1, ...perRollout },
  state: { json: 'db.json' },
  ...more,
});

/** A folder with the app and a config file, and empty services to run it on. */
export async function projectWith(config, files = {}) {
  const cwd = scratchDir();
  const all = { 'app/app.cjs': APP, 'app/db.json': JSON.stringify({ notes: FIRST_NOTES }), ...files };
  for (const [name, content] of Object.entries(all)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), content);
  }
  const configure = (edited) => writeFileSync(join(cwd, 'stagecue.json'), JSON.stringify({ open: true, ...edited }));
  configure(config);
  const addresses = await freshAddresses();
  const env = { ...variablesFor(addresses), STAGECUE_TOKEN: TOKEN };
  const copies = join(cwd, '.stagecue', 'copies');
  return {
    cwd,
    env,
    addresses,
    configure,
    folders: () => (existsSync(copies) ? readdirSync(copies) : []),
    async start(args, more = {}) {
      const running = await start(args, { cwd, env: { ...env, ...more } });
      return Object.assign(running, { env: envAt(running.url, 'default') });
    },
  };
}

export async function about(env, app = 'notes') {
  const { status, body } = await env.visit(`/${app}/about`);
  assert.equal(status, 200, JSON.stringify(body));
  return body;
}

export const notesOf = async (env, app = 'notes') => (await env.visit(`/${app}/notes`)).body;

/** The live members of the process group that `pid` leads. */
export const groupOf = (pid) =>
  execFileSync('ps', ['-A', '-o', 'pid=,pgid=,stat='], { encoding: 'utf8' })
    .split('\n')
    .map((row) => row.trim().split(/\s+/))
    .filter(([, group, state]) => Number(group) === pid && !state.startsWith('Z'))
    .map(([member]) => Number(member));

export function assertGone({ pid, cwd }) {
  assert.deepEqual(groupOf(pid), []);
  assert.equal(existsSync(dirname(cwd)), false, cwd);
}
