import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import fc from 'fast-check';
import { parse, stringify } from 'yaml';
import { loadConfig } from '../../cli/config/load.ts';
import { UserError } from '../../cli/errors.ts';
import { stagecue } from '../support/processes.ts';
import { scratchDir } from '../support/services.ts';
import { folderWith, ROOT } from './support.ts';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const STARTER = read('examples/starter/stagecue.yaml').replace('this report', 'this café report');
const settingsOf = (content) => loadConfig(join(folderWith({ config: content }), 'config')).settings;

describe('the config file', () => {
  const json = JSON.stringify(parse(STARTER), null, '\t');
  const SAVED_AS = {
    'UTF-8 with a byte-order mark': `\ufeff${STARTER}`,
    CRLF: STARTER.replaceAll('\n', '\r\n'),
    CR: STARTER.replaceAll('\n', '\r'),
    'UTF-16': Buffer.from(`\ufeff${STARTER}`, 'utf16le'),
    'big-endian UTF-16': Buffer.from(`\ufeff${STARTER}`, 'utf16le').swap16(),
    JSON: json,
    'JSON with a byte-order mark and CRLF': `\ufeff${json.replaceAll('\n', '\r\n')}`,
    'YAML with empty keys': `${STARTER}roles:\nexecutors:\n`,
  };
  for (const [form, content] of Object.entries(SAVED_AS))
    it(`loads alike as ${form}`, () => assert.deepEqual(settingsOf(content), settingsOf(STARTER)));

  it('is refused, not garbled, in another encoding', () => {
    assert.throws(() => settingsOf(Buffer.from(STARTER, 'latin1')), /is not UTF-8 text/);
  });

  const TRIGGER = 'websites:\n  shop: { url: "http://shop" }\ntriggers:\n  - id: t\n    actions: []\n    when:\n';
  const MISTAKES = [
    ['website:\n  shop: {}', /^f:1:1: .*did you mean 'websites'\?/],
    ['websites:\n  shop:\n    comand: [x]', /^f:3:5: .*did you mean 'command'\?/],
    ['websites:\n  shop:\n    command: node site.js', /^f:3:5: .*such as \[node, site\.js\]/],
    ['websites:\n  shop:\n    command: [serve, 8000]', /^f:3:22: .*put it in quotes/],
    ['websites:\n  shop: {}', /^f:2:3: websites\.shop must have a url or a command/],
    ['websites:\n  shop:\n    url: ${NOT_SET_ANYWHERE}', /^f:3:5: .*NOT_SET_ANYWHERE is not set/],
    ['websites:\n  shop: { url: ${URL} }', /^f:2:\d+: .*in quotes/],
    ['websites:\n\tshop: {}', /^f:2:1: .*indent with spaces/],
    ['record: true\nrecord: false', /^f:2:1: .*twice/],
    ['```yaml\nrecord: true\n```', /^f:1:1: .*Markdown fence/],
    ['// mine\n{ "record": true }', /^f:1:1: Comments start with #/],
    ['websites:\n\u00a0\u00a0shop: {}', /^f:2:1: .*no-break space/],
    ['record:\u00a0true\nroles: {}', /^f:1:1: .*no-break space/],
    ['- a list', /^f:1:1: the file must hold keys/],
    ['x-loop: &loop [*loop]', /^f:1:1: .*nests deeper/],
    [`${TRIGGER}      type: website\n      app: shap`, /^f:8:7: trigger 't': .*did you mean 'shop'\?/],
    [`${TRIGGER}      type: website\n      app: shop\n      path: { regex: "(" }`, /^f:9:\d+: trigger 't': when\.path/],
    ['websites:\n  a: { url: "http://a", state: { json: db.json } }', /^f:2:\d+: .*state requires perRollout/],
    ['websites:\n  a: { command: [x], url: "http://a", perRollout: true }', /^f:2:\d+: .*url must be left out/],
    ['websites:\n  a: { perRollout: { create: [x] } }', /^f:2:\d+: .*both create and destroy/],
    ['websites:\n  a: { perRollout: { copy: ./a } }', /^f:2:\d+: .*requires a command/],
    ['websites:\n  a: { command: [x], perRollout: { pools: 3 } }', /^f:2:\d+: .*did you mean 'pool'\?/],
    ['websites:\n  a: { command: [x], perRollout: { pool: 9, max: 4 } }', /^f:2:\d+: .*at most max \(4\)/],
    ['websites:\n  a: { command: [x], perRollout: true, state: { json: a } }', /^f:2:\d+: .*requires perRollout\.copy/],
    ['mcpServers:\n  a: { command: npx }', /^f:1:1: .*write `servers` in its place/],
    ['servers:\n  a: { command: npx -y tool }', /^f:2:\d+: .*write `command: npx, args: \["-y","tool"\]`/],
    ['servers:\n  a: { type: sse, url: "http://a/sse" }', /^f:2:\d+: .*write `type: http`/],
    ['servers:\n  a: { type: stdio, url: "http://a/mcp" }', /^f:2:\d+: .*must have a command/],
    ['servers:\n  tools: { website: shop }', /^f:2:12: .*unknown website 'shop'/],
    [STARTER.replace('agent: scripted', 'agent: scriptd'), /^f:26:5: .*did you mean 'scripted'\?/],
    ['{\n  "websites": {\n    "shop": { "url": "ftp://shop" }\n  }\n}', /^f:3:15: .*http or https URL/],
  ];
  for (const [text, message] of MISTAKES)
    it(`points at ${message.source}`, () => assert.throws(() => loadConfig('f', text), { message }));

  it('answers any slip of the hand with a config or one line that names the file', () => {
    const slip = fc.tuple(
      fc.nat(STARTER.length),
      fc.nat(30),
      fc.string({ unit: fc.constantFrom(...':-{}[]"&*!#|$\n\t 1a'), maxLength: 3 }),
    );
    const property = fc.property(slip, ([at, length, typed]) => {
      try {
        loadConfig('f', STARTER.slice(0, at) + typed + STARTER.slice(at + length));
      } catch (error) {
        assert.ok(error instanceof UserError, error);
        assert.match(error.message, /^f:.+$/);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  it('reads variables and their files in addresses and secrets, and nowhere else', () => {
    const variables = { CUE_TEST_PORT: '81', CUE_TEST_KEY_FILE: join(folderWith({ key: 'hush\r\n' }), 'key') };
    Object.assign(process.env, variables);
    const { websites, automations } = settingsOf(
      stringify({
        websites: {
          shop: {
            url: 'http://${CUE_TEST_HOST:-shop}:${CUE_TEST_PORT}',
            roleKey: '${CUE_TEST_KEY}',
            controlToken: '$${X}',
          },
        },
        agents: { a: { command: ['a'] } },
        automations: { a: { prompt: '${CUE_TEST_KEY}', agent: 'a', trigger: { type: 'webhook' } } },
      }),
    );
    for (const name of Object.keys(variables)) delete process.env[name];
    assert.deepEqual(websites.shop, { url: 'http://shop:81', roleKey: 'hush', controlToken: '${X}' });
    assert.equal(automations.a.prompt, '${CUE_TEST_KEY}');
  });
});

describe('stagecue init and validate', () => {
  it('write a project that is valid, with a schema for editors that agrees', async () => {
    const cwd = join(scratchDir(), 'my project');
    assert.match((await stagecue(['init', cwd])).stdout, /cd '.*my project' && npx stagecue up/);
    const { code, stdout, stderr } = await stagecue(['validate'], { cwd });
    assert.deepEqual([code, stderr], [0, '']);
    assert.match(stdout, /^stagecue\.yaml is valid: 1 website, 1 server, 1 trigger, 1 agent, 1 automation/);
    assert.ok(!existsSync(join(cwd, '.stagecue')));

    const written = readFileSync(join(cwd, 'stagecue.yaml'), 'utf8');
    const schema = JSON.parse(readFileSync(join(cwd, /\$schema=(.+)/.exec(written)[1]), 'utf8'));
    const accepts = new Ajv({ strict: false, logger: false }).compile(schema);
    for (const text of [written, read('examples/booking/stagecue.yaml'), read('deploy/stagecue.yaml')])
      assert.ok(accepts(parse(text)), JSON.stringify(accepts.errors));
    for (const word of ['barrier:', 'websites:', 'command:', 'type: http', 'app:', 'prompt:'])
      assert.ok(!accepts(parse(written.replace(word, word.replace(/(.)(:?)$/, 'x$2')))), word);
  });

  it('overwrite nothing', async () => {
    const cwd = folderWith({ 'agent.mjs': 'mine' });
    const { code, stderr } = await stagecue(['init'], { cwd });
    assert.equal(code, 1);
    assert.match(stderr, /^agent\.mjs exists, so nothing was written/);
    assert.deepEqual(readdirSync(cwd), ['agent.mjs']);
  });

  it('fail on a mistake, and warn of a program that is missing', async () => {
    const cwd = folderWith({ bad: 'trigers: []', elsewhere: 'agents:\n  a:\n    command: [no-such-program]' });
    const [bad, elsewhere] = await Promise.all(
      ['bad', 'elsewhere'].map((file) => stagecue(['validate', file], { cwd })),
    );
    assert.deepEqual([bad.code, elsewhere.code], [1, 0]);
    assert.match(bad.stderr, /^bad:1:1: .*did you mean 'triggers'\?\n$/);
    assert.match(elsewhere.stderr, /^elsewhere:3:5: warning: "no-such-program" is not a program/);
  });
});
