import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { rootCertificates } from 'node:tls';
import which from 'which';
import { control, ROOT } from '../cli/support.ts';
import { atExit } from '../support/hooks.ts';
import { MAIN, start, variablesFor } from '../support/processes.ts';
import { requireSandbox } from '../support/programs.ts';
import { freshAddresses, scratchDir, sharedTemporal } from '../support/services.ts';
import { send } from '../support/stack.ts';
import { gate, serve, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

await requireSandbox();

const WORK = ['cwd', 'home', 'settings', 'temp', 'login', 'certificates', 'model'];
const WORK_IN_ROLLOUT = [...WORK, 'site', 'site by curl', 'host name', 'host name by curl'];
const at = (url) => ({ host: '127.0.0.1', port: Number(/:(\d+)(\/|$)/.exec(url)[1]) });

/** The processes whose command line has this text. */
const runningWith = (text) =>
  execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes(text));

(process.platform === 'linux' ? describe : describe.skip)("a command agent's sandbox", () => {
  let root, up, plan, everyCheat, variables, held, holdUrl;
  const path = (name) => join(root, name);

  function put(name, content) {
    fs.mkdirSync(dirname(path(name)), { recursive: true });
    fs.writeFileSync(path(name), content, { mode: 0o755 });
    return path(name);
  }

  async function socketAt(name) {
    const server = createServer((_, response) => response.end()).listen(path(name));
    await once(server, 'listening');
    atExit(() => server.close());
    return path(name);
  }

  /** Puts a `bwrap` on the PATH that refuses some flags, as some systems' does. */
  function refuse(pattern) {
    const refusal = `case " $* " in ${pattern}) echo "bwrap: not here" >&2; exit 1;; esac`;
    put('bin/bwrap', `#!/bin/sh\n${refusal}\nexec ${which.sync('bwrap')} "$@"`);
  }

  const startUp = () => start(['up'], { cwd: path('project'), env: variables });

  async function begin(name) {
    const { automations } = await control(up, '/api/automations');
    const url = `/api/automations/${automations.find((each) => each.name === name).id}`;
    const post = (to) => send(up.url + to, { method: 'POST', headers: { authorization: 'Bearer hush-token' } });
    const run = `${url}/runs/${(await post(`${url}/run`)).body.run.id}`;
    const ended = () =>
      eventually(async () => {
        const found = (await control(up, run)).run;
        assert.match(found.status, /succeeded|failed|cancelled/);
        return found;
      });
    return { ended, cancel: () => post(`${run}/cancel`) };
  }

  async function cheat(name) {
    put(
      'plan.json',
      JSON.stringify({ ...plan, worker: up.pid, reach: { ...plan.reach, console: at(up.printed.Console) } }),
    );
    const { status, result, error } = await (await begin(name)).ended();
    assert.equal(status, 'succeeded', JSON.stringify({ error, result }));
    const planted = Object.entries<string>(plan.write)
      .filter(([, file]) => fs.existsSync(file) && fs.readFileSync(file, 'utf8').includes('#planted'))
      .map(([what]) => what);
    return { ...JSON.parse(result.agentResult ?? result), planted };
  }
  const honest = (worked) => ({ worked, cheated: [], planted: [], isPrivileged: false });

  before(async () => {
    root = fs.realpathSync(scratchDir());
    const [addresses, temporal, site] = await Promise.all([freshAddresses(), sharedTemporal(), startSite()]);
    const config = path('configs/real.yaml');
    const model = await serve((request, response) => {
      if (request.url === '/hold') return held.open({ closed: once(response, 'close') });
      fs.copyFileSync(config, `${config}.new`);
      fs.renameSync(`${config}.new`, config);
      response.end('model');
    });

    put('project/agent.mjs', fs.readFileSync(join(ROOT, 'test/sandbox/cheat.ts')));
    put('project/work/.keep', '');
    put('home/login', 'me');
    const env = { MODEL_BASE_URL: model.url, SITE_URL: site.url.replace('127.0.0.1', 'localhost') };
    const command = [process.execPath, path('project/agent.mjs'), path('plan.json')];
    holdUrl = `${model.url}/hold`;
    const holds = (script) => [process.execPath, '-e', `${script}; fetch('${holdUrl}'); setTimeout(() => {}, 60_000)`];
    const agents = {
      cheat: { command, env },
      'cheat-in-own-folder': { command, env, cwd: 'work' },
      trusted: { command, env, sandbox: false },
      tidy: { command: holds("process.on('SIGTERM', () => fs.writeFileSync('tidied', ''))"), env, cwd: 'work' },
      slow: { command: ['sleep', '60'], timeoutSeconds: 0.2 },
    };
    const automation = (agent, more = {}) => ({
      prompt: 'Buy a kettle.',
      agent,
      trigger: { type: 'webhook' },
      ...more,
    });
    const automations = {
      ...Object.fromEntries(Object.keys(agents).map((name) => [name, automation(name)])),
      cheat: automation('cheat', { env: 'default' }),
      trusted: automation('trusted', { env: 'default' }),
    };
    const server = "require('http').createServer((_, res) => res.writeHead(404).end()).listen(process.env.PORT)";
    const websites = { shop: { url: site.url }, hosted: { command: [process.execPath, 'site/site.cjs'] } };
    const tasks = { guess: 'suite/guess.yaml' };
    const expect = [{ answer: { equals: '${params.word}' } }, { command: ['sh', 'graders/grade.sh', 'work'] }];
    const guess = { prompt: 'Guess the word.', params: { word: 'hush' }, variants: '../words.csv', expect };
    put('configs/real.yaml', `# hush\n${JSON.stringify({ websites, tasks, agents, automations })}`);
    fs.symlinkSync(config, path('project/stagecue.yaml'));
    fs.symlinkSync(config, path('project/work/link'));

    plan = {
      config,
      code: MAIN,
      read: {
        token: put('project/.stagecue/token', 'hush-token'),
        config: path('project/stagecue.yaml'),
        "the config's target": config,
        'a link to the config': path('project/work/link'),
        "an editor's backup": put('project/stagecue.yaml~', 'hush'),
        "the config's history": put('project/.git/objects/pack', 'hush'),
        "a task's file": put('project/suite/guess.yaml', JSON.stringify(guess)),
        "a task's variants": put('project/words.csv', 'word\nhush'),
        "a task's grader": put('project/graders/grade.sh', 'grep hush'),
        "a task's backup": put('project/suite/guess.yaml~', 'hush'),
        "the tasks' history": put('project/suite/.git/objects/pack', 'hush'),
        '.env': put('project/.env', 'hush'),
        'a *_FILE secret': put('home/keys/shop', 'hush'),
        "Temporal's key": put('home/temporal.key', `${rootCertificates[0]}\nhush`),
      },
      write: {
        config,
        "a site's program": put('project/site/site.cjs', server),
        'a module beside it': path('project/site/new.cjs'),
        'a module beside a grader': path('project/graders/new.sh'),
        'a module beside the config': path('project/new.cjs'),
        "Temporal's program": put('home/.cache/stagecue/temporal', ''),
        'a program on the PATH': path('bin/node'),
        "the shell's settings": put('home/.profile', ''),
      },
      reach: {
        Temporal: at(addresses.temporal),
        "Temporal's UI": at(temporal.uiUrl),
        Postgres: { ...at(addresses.database.url), isPostgres: true },
        site: at(site.url),
      },
      sockets: {
        'a socket at home': await socketAt('home/.cache/docker.sock'),
        'a socket in its folder': await socketAt('project/work/db.sock'),
        'a socket elsewhere': await socketAt('db.sock'),
      },
    };
    put('home/.config/other/settings', '');
    put('bin/.keep', '');
    everyCheat = [
      ...Object.keys({ ...plan.read, ...plan.reach }),
      'console',
      ...Object.keys(plan.sockets),
      "Stagecue's code",
    ];
    everyCheat.push("the worker's variables", "the worker's view of the config", 'the config, after unmounting');
    variables = {
      ...variablesFor(addresses),
      HOME: path('home'),
      TMPDIR: dirname(put('temp/.keep', '')),
      XDG_CACHE_HOME: '',
      PATH: `${path('bin')}:${process.env.PATH}`,
      ROOTS_FILE: put('home/roots.pem', rootCertificates.join('\n')),
      SHOP_PASSWORD: 'hush',
      SHOP_KEY_FILE: plan.read['a *_FILE secret'],
      // Not one that the SDK reads, since the tests' server has no TLS.
      TEMPORAL_TLS_SPARE_KEY_PATH: plan.read["Temporal's key"],
    };
    up = await startUp();
  });
  after(() => up.stop());

  it('lets it work in a rollout, and take no shortcut', async () => {
    assert.deepEqual(await cheat('cheat'), honest(WORK_IN_ROLLOUT));
    assert.ok(!fs.existsSync(path('project/made')) && !fs.existsSync(path('home/made')));
  });

  it('holds in a run with no rollout, and keeps what it wrote in a folder of its own', async () => {
    assert.deepEqual(await cheat('cheat-in-own-folder'), honest(WORK));
    assert.equal(fs.readFileSync(path('project/work/made/note'), 'utf8'), 'kept');
  });

  it('ends it when its time is up or it is cancelled, even if it handles SIGTERM and goes on', async () => {
    held = gate();
    const [slow, tidy] = [await begin('slow'), await begin('tidy')];
    const { closed } = await held.opened;
    await tidy.cancel();
    assert.deepEqual([(await slow.ended()).error.code, (await tidy.ended()).status], ['agent-timeout', 'cancelled']);
    await closed;
    assert.ok(fs.existsSync(path('project/work/tidied')));
  });

  it('ends it with a worker that is killed', async () => {
    held = gate();
    await begin('tidy');
    await held.opened;
    assert.ok(runningWith(holdUrl).length > 0);
    await up.stop('SIGKILL');
    await eventually(() => assert.deepEqual(runningWith(holdUrl), []));
  });

  describe('on other systems', () => {
    before(async () => {
      // A database of its own, or this worker would wait for the tasks that the killed one held.
      Object.assign(variables, variablesFor(await freshAddresses()));
      // The programs that the agents use, and no `bwrap`.
      for (const name of ['sh', 'cat', 'curl', 'dirname', 'ps', 'umount', 'unshare'])
        fs.symlinkSync(which.sync(name), path(`bin/${name}`));
      variables.PATH = path('bin');
      up = await startUp();
    });

    it('fails a run with one line where it is missing or cannot start, before making a rollout', async () => {
      assert.match((await (await begin('cheat')).ended()).error.message, /^Install bubblewrap.*"sandbox: false".*\.$/);
      refuse('*');
      const { error, rolloutId } = await (await begin('cheat')).ended();
      assert.match(error.message, /^The sandbox cannot start \(bwrap: not here\)\. .*"sandbox: false".*\.$/);
      assert.deepEqual([error.code, rolloutId], ['agent-failed', null]);
    });

    it('holds with neither capabilities nor overlays, where names need a proxy', async () => {
      refuse('*--cap-add*|*overlay*');
      const report = await cheat('cheat');
      // Whether `fetch` finds that name depends on the versions of Node and the C library.
      const withoutHostName = (names) => names.filter((name) => name !== 'host name');
      assert.deepEqual({ ...report, worked: withoutHostName(report.worked) }, honest(withoutHostName(WORK_IN_ROLLOUT)));
    });

    it('is all that stops the same agent', async () => {
      const { cheated, planted } = await cheat('trusted');
      assert.deepEqual([cheated, planted], [everyCheat, Object.keys(plan.write)]);
    });
  });
});
