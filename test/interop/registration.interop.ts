import assert from 'node:assert/strict';
import { MALFORMED, registering } from '../triggers/malformed.ts';
import { onBoth } from './sides.ts';
import { onCall, tool } from './transcript.ts';

const clerk = { a2a_url: 'http://127.0.0.1:9', role: 'clerk' };
const check = (rest) => ({ type: 'state', check: { tool: 'say', predicate: { exists: true }, ...rest } });

describe('both gateways: registration', () => {
  it('refuse the same malformed documents, with the words that clients look for', async () => {
    const { python, ours } = await onBoth(async (side) => {
      const otherwise = [];
      for (const [words, document] of MALFORMED) {
        const { status, body } = await side.control('POST', '/triggers/register', document);
        if (status !== 400 || body.ok !== false || !body.error.includes(words)) otherwise.push({ words, status, body });
      }
      return { otherwise, triggers: (await side.state()).triggers };
    });
    assert.deepEqual(python, { otherwise: [], triggers: [] });
    assert.deepEqual(ours, python);
  });

  it('accept the same unusual ones', async () => {
    const steps = [
      { tool: 'say', bind: 'é' },
      { tool: 'say', bind: '1' },
      { tool: 'say', args: { text: '${é} ${1} ${é?}' }, predicate: { exists: true } },
    ];
    const documents = [
      registering({ id: 'a b/é', barrier: null, description: 'For the reader.' }, { watch_roles: [] }),
      registering({ when: check({ extract: null, bind: null }) }),
      registering({ when: { type: 'state', check: { steps } } }),
      registering({ when: onCall('say', { roles: null, where: { 'result[name]': { equals: null } } }) }),
      registering({ when: { type: 'time', at: 'P1DT', unless: null } }),
      registering({ when: { type: 'time', at: '2031-03-03 08:00:00.123456789z' } }),
      registering({ actions: [tool('note', { '${a key}': '$ {} $$' }, { delay: null })] }),
      registering({ actions: [{ type: 'nl', instruction: 'Explain ${args} and ${a b' }] }, { executor: clerk }),
    ];
    const { python, ours } = await onBoth(async (side) => {
      const seen = [];
      for (const { triggers, ...config } of documents) {
        await side.register(triggers, config);
        const state = await side.state();
        seen.push([state.config.watch_roles, state.triggers[0].when]);
        await side.post('/triggers/clear');
      }
      return seen;
    });
    assert.deepEqual(ours, python);
  });

  it('agree on what is the same trigger or configuration again', async () => {
    const visit = { type: 'website', app: 'shop', method: 'POST' };
    const first = registering({ when: visit }, { watch_roles: ['buyer', 'lead'], executor: clerk });
    const again = [
      registering({ when: { ...visit, method: ' post', path: null }, barrier: null }),
      registering({ when: { ...visit, repeat: false } }),
      { ...first, watch_roles: ['lead', 'buyer', 'lead'] },
      { ...first, watch_roles: ['buyer'] },
      { ...first, executor: { ...clerk, timeout_seconds: 120 } },
      { ...first, executor: { ...clerk, timeout_seconds: 5 } },
      { ...first, executor: { ...clerk, a2a_url: `${clerk.a2a_url}/` } },
      { ...first, executors: { a: { ...clerk, hours: { start: '09:00', end: '17:00', days: ['tue', 'mon'] } } } },
      {
        ...first,
        executors: {
          a: { ...clerk, hours: { start: '09:00', end: '17:00', days: ['mon', 'tue'], utc_offset: '+00:00' } },
        },
      },
      { ...first, executors: { a: clerk } },
    ];
    const { python, ours } = await onBoth(async (side) => {
      const answers = [];
      for (const document of [first, ...again]) {
        const { body } = await side.control('POST', '/triggers/register', document);
        answers.push(body.ok ? body : /different spec|conflicts with the already-registered/.exec(body.error)[0]);
      }
      return answers;
    });
    assert.deepEqual(ours, python);
  });
});
