import assert from 'node:assert/strict';
import { createSite, z } from '../../site/index.ts';
import { atExit } from '../support/hooks.ts';
import { unusedPort } from '../support/ports.ts';
import { asOperator, newEnv, sharedStack } from '../support/stack.ts';

/** Notes, with a route that likes one and a route that is slow to write. */
export async function notesSite(beforeAdding = async (_text) => {}) {
  const site = createSite({ name: 'notes' });
  site.api.get('/', ({ store }: any) => store('notes').all());
  site.api.post('/', { name: 'add', tool: true, body: { text: z.string() } }, async ({ store, body }: any) => {
    await beforeAdding(body.text);
    return store('notes').insert({ ...body, at: performance.now() });
  });
  site.api.post('/peek', { name: 'peek', tool: true }, () => ({}));
  const { url, close } = await site.listen({ port: await unusedPort(), roleKey: 'key' });
  atExit(close);
  return { url, roleKey: 'key' };
}

export const adds = (text) => ({ type: 'http', app: 'notes', method: 'POST', path: '/', body: { text } });
export const added = (text, more = {}) => ({
  site: 'notes',
  collection: 'notes',
  added: { text: { equals: text } },
  ...more,
});

export const envWith = async (document, notes?) =>
  newEnv({ websites: { notes: notes ?? (await notesSite()) }, servers: { tools: { website: 'notes' } }, ...document });

export async function api(method, path, body?) {
  return asOperator((await sharedStack()).gateway.url + path, method, body);
}

export async function must(method, path, body?) {
  const answer = await api(method, path, body);
  assert.ok(answer.status < 300, JSON.stringify(answer.body));
  return answer.body;
}
