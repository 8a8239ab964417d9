import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { folderWith, ROOT } from '../cli/support.ts';
import { MAIN, stagecue, start, variablesFor } from '../support/processes.ts';
import { freshAddresses } from '../support/services.ts';
import { added, adds, envWith, must } from './support.ts';

describe('checking a task', () => {
  const never = { id: 'never', when: { type: 'website', app: 'notes', path: { equals: '/nowhere' } }, actions: [] };
  const lenient = { check: { http: { app: 'notes', path: '/' }, extract: '[0].text', predicate: { equals: 'a' } } };
  const TASKS = {
    sound: [{ expect: [added('a')], solution: [{ type: 'tool', tool: 'peek' }, adds('a')] }],
    alike: [{ expect: [{ same_as_solution: true, ignore: ['notes.at'] }], solution: [adds('a'), adds('b')] }],
    unsolved: [{ expect: [added('a')] }, /has no solution/],
    wrong: [{ expect: [added('a')], solution: [adds('b')] }, /^the solution fails: wanted .*nearest/],
    refused: [
      { expect: [added('a')], solution: [{ ...adds('a'), path: '/x' }] },
      /solution\[0] \(POST notes \/x\) got HTTP 404/,
    ],
    free: [{ expect: [added('a', { count: 0 })], solution: [{ answer: 'no' }] }, /^doing nothing passes$/],
    spare: [
      { expect: [lenient], solution: [adds('a'), adds('b')] },
      /passes with a second solution\[0]/,
      /passes without solution\[1]/,
      /passes with a second solution\[1]/,
    ],
    silent: [{ triggers: [never], expect: [added('a')], solution: [adds('a')] }, /'never' does not fire/],
    unloadable: [
      { data: { notes: { notes: [{ id: 1 }, { id: 1 }] } }, expect: [added('a')], solution: [adds('a')] },
      /could not be loaded/,
    ],
  };
  let env;
  before(async () => {
    const tasks = Object.entries<any>(TASKS).map(([name, [task]]) => [name, { prompt: 'Go.', ...task }]);
    env = await envWith({ tasks: Object.fromEntries(tasks) });
  });

  for (const [task, [, ...wanted]] of Object.entries<any>(TASKS)) {
    it(`finds ${wanted[0] ?? `nothing wrong with '${task}'`}`, async () => {
      const { faults } = await must('POST', `/api/envs/${env.id}/tasks/check`, { task });
      assert.equal(faults.length, wanted.length, faults.join('\n'));
      for (const [index, fault] of faults.entries()) assert.match(fault, wanted[index]);
    });
  }

  it('leaves no rollout and no episode', async () => {
    assert.equal((await must('GET', `/api/envs?parent=${env.id}`)).total, 0);
    assert.deepEqual((await must('GET', `/api/episodes?env=${env.id}`)).episodes, []);
  });
});

describe("the commands, on the demo's tasks", function () {
  this.timeout(180_000);
  const GRADER = `
    const { existsSync, writeFileSync } = require('node:fs');
    const { answer, trajectory } = JSON.parse(require('node:fs').readFileSync(0, 'utf8'));
    if (answer === 'crash' || existsSync('bug')) throw new Error('a bug');
    if (answer === 'once' && !existsSync('seen')) writeFileSync('seen', ''), process.exit(0);
    console.log('token: ' + process.env.STAGECUE_SECRET_KEY + ', lines: ' + trajectory.length);
    process.exit(answer === 'yes' ? 0 : 1);`;
  let up;
  const run = (...args) => stagecue(args, { cwd: up.cwd });

  before(async () => {
    const demo = readFileSync(join(ROOT, 'examples/booking/stagecue.yaml'), 'utf8').replaceAll(
      '../../dist',
      join(MAIN, '../..'),
    );
    const own = `  own: { prompt: Say yes., expect: [{ command: [node, grade.cjs] }], solution: [{ answer: once }] }\n`;
    const cwd = folderWith({ 'stagecue.yaml': demo + own, 'grade.cjs': GRADER });
    up = await start(['up'], { cwd, env: variablesFor(await freshAddresses()) });
  });
  after(() => up.stop());

  it('pass all ten, and catch one whose solution passes only once', async () => {
    const { code, stdout, stderr } = await run('task', 'check');
    assert.equal(code, 3, stdout + stderr);
    assert.match(stdout, /^BROKEN +own\n +- the solution gives another result the second time/m);
    assert.match(stdout, /Tasks: 14. Broken: 1./);
    assert.equal((await run('task', 'check', 'rebook/1')).code, 0);
    assert.equal(JSON.parse((await run('task', 'list', '--json')).stdout).length, 11);
  });

  it("finish with the user's grader, whose crash fails only a run that provokes it, and show and export the episodes", async () => {
    const ends = [];
    for (const answer of ['yes', 'no', 'crash', 'any']) {
      if (answer === 'any') writeFileSync(join(up.cwd, 'bug'), '');
      const { id } = JSON.parse((await run('rollout', 'create', '--task', 'own', '--json')).stdout);
      const { code, stdout } = await run('rollout', 'finish', id, '--answer', answer);
      ends.push([code, /^Outcome: (\w+)/.exec(stdout)[1], /found: (.*)/.exec(stdout)?.[1]]);
    }
    assert.deepEqual(ends, [
      [0, 'pass', undefined],
      [3, 'fail', 'token: undefined, lines: 0'],
      [3, 'fail', 'only this run breaks it: it exited with code 1: Error: a bug'],
      [3, 'invalid', 'it exited with code 1: Error: a bug'],
    ]);
    const exported = (await run('episode', 'export', '--task', 'own')).stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    assert.deepEqual(
      exported.map(({ answer, trajectory }) => [answer, trajectory]),
      [
        ['any', []],
        ['crash', []],
        ['no', []],
        ['yes', []],
      ],
    );
    assert.match((await run('episode', 'show', exported[2].id)).stdout, /Answer:\n {2}no\n\nOutcome: fail/);
    assert.equal((await run('episode', 'list', '--outcome', 'pass')).stdout.trim().split('\n').length, 2);
  });
});
