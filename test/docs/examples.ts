import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { loadConfig } from '../../cli/config/load.ts';
import { folderWith, ROOT } from '../cli/support.ts';
import { launch, MAIN, run, start } from '../support/processes.ts';
import { send } from '../support/stack.ts';

/** The docs of the checkout or the release that `root()` gives. */
export function docsOf(root) {
  const read = (page) => readFileSync(join(root(), page), 'utf8');
  return {
    read,
    pages: () => [
      'README.md',
      'CONTRIBUTING.md',
      ...readdirSync(join(root(), 'docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
    ],
    blocks: (page, language) =>
      [...read(page).matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'))].map(([, text]) => text),
  };
}

export function loadConfigs({ pages, blocks }) {
  // The tutorial's are edits of one file, and it has a test of its own.
  const examples = pages()
    .filter((page) => page !== 'docs/tutorial.md')
    .flatMap((page) => blocks(page, 'yaml').map((text) => [page, text]));
  assert.ok(examples.length > 5);
  for (const [page, text] of examples) {
    const { filter } = parse(text);
    const automations = { a: { prompt: 'Go.', agent: 'a', trigger: { type: 'webhook', filter } } };
    loadConfig(page, filter ? JSON.stringify({ agents: { a: { command: ['true'] } }, automations }) : text);
  }
}

/** Adds the tests that run those examples against the demo, on this build. Gives what further tests need. */
export function runExamples({ read, blocks }) {
  let up;
  let env;

  const atOurPort = (text) => text.replaceAll('http://127.0.0.1:7400', up.url);

  async function succeeds(command, more = {}) {
    const { code, stdout, stderr } = await run(command, { cwd: up.cwd, env: { ...env, ...more } });
    assert.equal(code, 0, stdout + stderr);
    return stdout;
  }

  const shell = (script, more?) => succeeds(['sh', '-ec', atOurPort(script)], more);

  /** The examples are TypeScript that is JavaScript too. */
  function nodeOn(name, source) {
    writeFileSync(join(up.cwd, name), atOurPort(source));
    return [process.execPath, name];
  }

  before(async () => {
    const cwd = folderWith({
      'stagecue.yaml': read('examples/booking/stagecue.yaml').replaceAll('../../dist', join(MAIN, '../..')),
    });
    mkdirSync(join(cwd, 'node_modules'));
    symlinkSync(ROOT, join(cwd, 'node_modules/stagecue'));
    symlinkSync(join(ROOT, 'node_modules/playwright-core'), join(cwd, 'node_modules/playwright-core'));
    symlinkSync(MAIN, join(cwd, 'stagecue'));
    up = await start(['up'], { cwd });
    env = {
      PATH: `${cwd}:${process.env.PATH}`,
      STAGECUE_URL: up.url,
      STAGECUE_TOKEN: readFileSync(join(cwd, '.stagecue/token'), 'utf8'),
    };
  });
  after(() => up?.stop());

  it('README', async () => {
    assert.equal(JSON.parse(await shell(blocks('README.md', 'sh')[1])).status, 'cancelled');
  });

  it('rollouts and the HTTP API', async () => {
    const { valid, triggers } = JSON.parse(await shell(blocks('docs/rollouts.md', 'sh')[0]));
    assert.deepEqual([valid, triggers[0].status], [true, 'fired']);
    assert.equal(JSON.parse(await shell(blocks('docs/http-api.md', 'sh')[0])).parent, 'default');
  });

  it('automations', async () => {
    const [, SECRET, URL] = /Bearer (\S+)'.* (\S+)$/.exec(up.printed['Automation guest-message']);
    const [call, wait] = blocks('docs/automations.md', 'sh')[0]
      .split('\n')
      .filter((line) => line.startsWith('curl'));
    const [, LOCATION] = /^location: (\S+)/im.exec(await shell(call, { URL, SECRET }));
    assert.equal(JSON.parse(await shell(wait, { ORIGIN: up.url, LOCATION, SECRET })).run.status, 'succeeded');
  });

  it('the client and the commands', async () => {
    await send(up.printed['Site booking']);
    const printed = await succeeds(nodeOn('client.mjs', blocks('docs/client.md', 'ts').join('\n')));
    assert.match(printed, /stays.*succeeded Scripted agent/s);
    assert.equal(await shell(blocks('docs/client.md', 'sh')[0]), '');
    assert.equal(JSON.parse(readFileSync(join(up.cwd, 'report.json'), 'utf8')).valid, true);
  });

  it('a site, and its check', async () => {
    const site = launch(nodeOn('site.mjs', blocks('docs/sites.md', 'ts')[0]), { cwd: up.cwd, env: { PORT: '0' } });
    const [url] = await site.says(/http:\S+/);
    assert.equal((await send(`${url}/api/loans`, { body: { book: 'Tides' } })).status, 201);
    assert.match(
      await shell(blocks('docs/sites.md', 'sh')[0].replace('http://127.0.0.1:8000', url)),
      /PASS +data_plane/,
    );
    await site.stop();
  });

  return { succeeds, shell, nodeOn, running: () => up };
}
