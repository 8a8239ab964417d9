// A user's project, which both the release and this version run.

import { mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { stopOrphans } from '../../cli/embedded/children.ts';
import { folderWith } from '../cli/support.ts';
import { atExit } from '../support/hooks.ts';
import { unusedPort } from '../support/ports.ts';
import { launch, whenReady } from '../support/processes.ts';
import { TOKEN } from '../support/stack.ts';

const SITE = `import { createSite, z } from 'stagecue/site';
const { api, listen } = createSite({ name: 'board', data: new URL('seed.json', import.meta.url) });
const body = { text: z.string() };
api.get('/api/pages/:name', ({ params }) => params);
api.get('/api/notes', ({ store }) => ({ notes: store('notes').all() }));
api.get('/api/count', { query: body }, ({ store, query }) => ({ count: store('notes').find(query).length }));
api.post('/api/notes', { body }, ({ store, body, now }) => store('notes').insert({ ...body, at: now() }));
api.put('/api/notes/{id:int}', { body }, ({ store, params, body }) => store('notes').update(params.id, body));
api.delete('/api/notes/{id:int}', ({ store, params }) => ({ deleted: store('notes').delete(params.id) }));
await listen();`;

const SEED = { notes: [1, 2, 3].map((id) => ({ id, text: `seed ${id}` })) };

export const onPage = (name, repeat = false) => ({
  type: 'website',
  app: 'board',
  path: { equals: `/api/pages/${name}` },
  repeat,
});

/** Each trigger's action leaves a note, which starts with `name`. The clock is frozen, so nothing fires unasked. */
function documentOf(name, site) {
  const note = (text, rest = {}) => [
    { type: 'http', app: 'board', method: 'POST', path: '/api/notes', body: { text: `${name}: ${text}` }, ...rest },
  ];
  const onNote = (text) => ({
    type: 'state',
    check: {
      http: { app: 'board', path: '/api/count', query: { text: `${name} ${text}` } },
      extract: 'count',
      predicate: { gt: 0 },
    },
  });
  const barrier = { at: 'provoking_call' };
  return {
    websites: { board: site },
    clock: { virtual_time: '2030-01-07T09:00:00Z', virtual_seconds_per_real_second: 0 },
    record: true,
    triggers: [
      { id: 'once', when: onPage('once'), barrier, actions: note('once') },
      { id: 'armed', when: onPage('armed'), barrier, actions: note('armed') },
      { id: 'each', when: onPage('each', true), barrier, actions: note('each') },
      { id: 'reached', when: onNote('first'), actions: note('reached') },
      { id: 'awaited', when: onNote('second'), actions: note('awaited') },
      { id: 'hourly', when: { type: 'time', every: 'PT1H', count: 2 }, actions: note('hourly') },
      { id: 'delayed', when: onPage('delayed'), actions: note('delayed', { delay: 'PT30M' }) },
      { description: 'It has no id.', when: onPage('unnamed'), barrier, actions: note('unnamed') },
    ],
  };
}

export async function newProject(agentUrl, env) {
  const port = await unusedPort();
  const site = { url: `http://127.0.0.1:${await unusedPort()}`, controlToken: 'site-token', roleKey: 'site-key' };
  const config = {
    ...documentOf('default', { ...site, command: ['node', 'site.mjs'] }),
    agents: { mock: { http: agentUrl } },
    automations: { triage: { prompt: 'Look into it.', agent: 'mock', trigger: { type: 'webhook' } } },
  };
  const cwd = folderWith({
    'stagecue.json': JSON.stringify(config),
    'site.mjs': SITE,
    'seed.json': JSON.stringify(SEED),
  });
  const installed = join(cwd, 'node_modules', 'stagecue');
  mkdirSync(join(cwd, 'node_modules'));
  mkdirSync(join(cwd, '.stagecue', 'run'), { recursive: true });
  // A test may fail between a kill and the start that clears up after it.
  atExit(() => stopOrphans(join(cwd, '.stagecue')));
  return {
    cwd,
    site,
    url: `http://127.0.0.1:${port}`,
    secondEnv: documentOf('second', site),
    /** Installs the package in this folder, for the site too, and runs its `up`. */
    up(folder) {
      rmSync(installed, { force: true });
      symlinkSync(folder, installed);
      const command = [process.execPath, join(folder, 'dist/cli/main.js'), 'up', '--port', `${port}`];
      return whenReady(launch(command, { cwd, env: { ...env, STAGECUE_TOKEN: TOKEN, STAGECUE_CONSOLE_PORT: '0' } }));
    },
  };
}
