import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { loadConfig } from '../../cli/config/load.ts';
import { watchConfig } from '../../cli/config/watch.ts';

const CONFIG = `websites:
  shop: { url: "http://127.0.0.1:1" }
triggers:
  - { id: sale, when: { type: time, every: PT1H }, actions: [] }
tasks:
  buy: tasks/buy.yaml
`;
const TASK = `prompt: Buy \${params.item}.
params: { item: tea, amount: 1, gift: false, day: "2030-01-01", tags: [] }
data: { shop: ../seed.json }
`;

describe('task files', () => {
  let dir: string;
  beforeEach(() => {
    dir = mkdtempSync(join(tmpdir(), 'stagecue-tasks-'));
  });
  afterEach(() => rmSync(dir, { recursive: true }));

  function write(files) {
    for (const [name, content] of Object.entries<any>(files)) {
      mkdirSync(dirname(join(dir, name)), { recursive: true });
      writeFileSync(join(dir, name), content);
    }
  }
  function load(files) {
    write({ 'stagecue.yaml': CONFIG, 'tasks/buy.yaml': TASK, 'seed.json': '{"orders": []}', ...files });
    return loadConfig(join(dir, 'stagecue.yaml'));
  }
  const task = (more) => ({ 'tasks/buy.yaml': TASK + more });
  const rows = (name, content) => ({ ...task(`variants: ${name}\n`), [`tasks/${name}`]: content });
  const variantsIn = (name, content) => load(rows(name, content)).settings.tasks.buy.variants;

  it('finds each file from the one that names it', () => {
    const { buy } = load(rows('v.jsonl', '{"item": "gin"}\r\n\r\n{"amount": 2}\n\n')).settings.tasks;
    assert.deepEqual([buy.data, buy.variants], [{ shop: { orders: [] } }, [{ item: 'gin' }, { amount: 2 }]]);
  });

  const CSV = 'item,amount,gift,tags\n007,1.5,TRUE,"[""a""]"\n"é, ""b""\nc",,false,\n';
  const saved = {
    plainly: CSV,
    'with a BOM, CRLF and blank rows': `\ufeff${CSV},,,\n\n`.replaceAll('\n', '\r\n'),
    'as UTF-16 with tabs': Buffer.from(`\ufeff${CSV.replace(/,(?! )/g, '\t')}`, 'utf16le'),
    'with semicolons and an empty last column': CSV.replace(/,(?! )/g, ';').replace(/(?<!b"")\n/g, ';\n'),
  };
  for (const [how, content] of Object.entries(saved))
    it(`reads a CSV file saved ${how}`, () =>
      assert.deepEqual(variantsIn('v.csv', content), [
        { item: '007', amount: 1.5, gift: true, tags: ['a'] },
        { item: 'é, "b"\nc', gift: false },
      ]));

  it('reads 10,000 variants', () => {
    const amounts = [...Array(10_000).keys()];
    assert.deepEqual(
      variantsIn('v.csv', `amount\n${amounts.join('\n')}`).map(({ amount }) => amount),
      amounts,
    );
  });

  const mistakes: [object, RegExp][] = [
    [{ 'stagecue.yaml': CONFIG.replace('buy.yaml', 'no.yaml') }, /stagecue.yaml:6:3: .*no.yaml, which does not exist/],
    [{ 'stagecue.yaml': `${CONFIG}  sell: { promt: x }\n` }, /stagecue.yaml:7:11: .*did you mean 'prompt'/],
    [task('variants: no.csv\n'), /buy.yaml:4:1: .*does not exist/],
    [task('variants: v.xlsx\n'), /buy.yaml:4:1: .*\.jsonl or \.csv/],
    [
      task('expect:\n  - fired: sale\n  - fired: sail\n'),
      /buy.yaml:6:5: .*unknown trigger 'sail'; did you mean 'sale'/,
    ],
    [task('expect:\n  - { site: shp, collection: a, added: {} }\n'), /buy.yaml:5:7: .*unknown site 'shp'/],
    [task('allow: [shp.a]\n'), /buy.yaml:4:9: .*unknown site/],
    [task('solution:\n  - { type: http, app: shp, method: GET, path: / }\n'), /buy.yaml:5:\d+: .*unknown website/],
    [
      task('triggers:\n  - { id: sale, when: { type: time, every: PT1H }, actions: [] }\n'),
      /buy.yaml:5:7: .*one of the env's/,
    ],
    [task('triggers:\n  - { when: { type: website, app: shp }, actions: [] }\n'), /buy.yaml:5:\d+: .*unknown website/],
    [{ 'tasks/buy.yaml': TASK.replace('shop', 'shp') }, /buy.yaml:3:9: .*unknown site 'shp'/],
    [{ 'seed.json': '{\n"a": 1,\n"b": "${params.itme}"\n}' }, /seed.json:3:1: .*unknown param/],
    [{ 'seed.json': '{\n"a": [1\n}' }, /seed.json:3:1: /],
    [rows('v.jsonl', '{}\n\n{"amount": "2"}\n'), /v.jsonl:3: .*variants\[1\].amount must be a number/],
    [rows('v.jsonl', '{}\n{oops}\n'), /v.jsonl:2: each line must be one JSON object/],
    [rows('v.jsonl', '{}\n[]\n'), /v.jsonl:2: .*must be an object/],
    [rows('v.csv', 'item\n'), /buy.yaml:4:1: .*at least one row/],
    [rows('v.csv', 'My tasks\nitem\ngin\n'), /v.csv:1: the first row must name the task's params/],
    [rows('v.csv', 'item,item\na,b\n'), /v.csv:1: .*twice/],
    [rows('v.csv', 'item;amount\n"a\nb";1\n\nc;1,5\n'), /v.csv:5: amount is '1,5', and must be a number/],
    [rows('v.csv', 'item;amount\na;1.500\n'), /v.csv:2: .*thousands/],
    [rows('v.csv', 'day\n1/2/2030\n'), /v.csv:2: .*date written like its default/],
    [rows('v.csv', 'item\na,b\n'), /v.csv:2: .*double quotes/],
    [rows('v.csv', 'item,amount\na\n'), /v.csv:2: this row has 1 of/],
    [rows('v.csv', 'item\n"a\n'), /v.csv:\d: Quote Not Closed/],
  ];
  for (const [files, message] of mistakes)
    it(`points at ${message.source}`, () => assert.throws(() => load(files), { message }));

  it('reloads when one of them changes, also one that was missing', async () => {
    const seen: any[] = [];
    const log: any = { info() {}, error: (message) => seen.push(message) };
    const stop = watchConfig(load({}), log, ({ settings }) => seen.push(settings.tasks.buy));
    async function afterWriting(files, isThere) {
      write(files);
      while (!seen.some(isThere)) await sleep(20);
    }
    try {
      await afterWriting({ 'seed.json': '{"orders": [1]}' }, (each) => each.data?.shop.orders[0] === 1);
      await afterWriting(task('variants: v.csv\n'), (each) => /v.csv, which does not exist/.test(each));
      await afterWriting({ 'tasks/v.csv': 'item\ngin\n' }, (each) => each.variants?.[0].item === 'gin');
    } finally {
      await stop();
    }
  });
});
