// An SDK site. Its data folder and its keys come from its variables.
import { createSite, z } from 'stagecue/site';
import { type Deed, perform } from './deeds.ts';

interface Request {
  headers: Record<string, unknown>;
  query: { call: string; linger?: number };
}

const { api, listen } = createSite({ name: 'shop', static: new URL('pages', import.meta.url) });
const query = { call: z.string(), linger: z.number().optional() };

function serve<T>({ headers, query }: Request, deed: Pick<Deed, 'what' | 'record' | 'values'>, work: () => T) {
  const copy = String(headers['agentenv-rollout'] ?? 'no rollout');
  const asWorld = headers['agentenv-actor'] === 'world';
  return perform({ site: 'shop', call: query.call, copy, asWorld, ...deed }, work, { lingerMs: query.linger });
}

api.get('/api/orders', { query }, (request) => serve(request, { what: 'look' }, () => request.store('orders').all()));

api.post('/api/orders', { name: 'order', tool: true, query, body: { qty: z.number(), name: z.string() } }, (request) =>
  serve(request, { what: 'order', record: request.query.call, values: request.body }, () =>
    request.store('orders').insert({ id: request.query.call, ...request.body }),
  ),
);

api.post('/api/gifts', { query }, (request) => {
  const id = `gift-${request.query.call}`;
  return serve(request, { what: 'gift', record: id }, () => request.store('orders').insert({ id, qty: 1 }));
});

api.patch('/api/orders/:id', { query, body: { qty: z.number() } }, (request) => {
  const [orders, { id }] = [request.store('orders'), request.params];
  const record = orders.get(id) ? id : undefined;
  return serve(request, { what: 'edit', record }, () => ({ edited: orders.update(id, request.body) }));
});

api.delete('/api/orders/:id', { query }, (request) => {
  const [orders, { id }] = [request.store('orders'), request.params];
  const record = orders.get(id) ? id : undefined;
  return serve(request, { what: 'delete', record }, () => ({ deleted: orders.delete(id) }));
});

api.get('/api/mail/{id:int}', { query }, (request) =>
  serve(request, { what: 'mail', values: { mail: request.params.id } }, () => ({ subject: 'Hello' })),
);

api.get('/api/door', ({ store }) => ({ open: store('doors').get('front')?.open ?? false }));

api.put('/api/door', { query, body: { open: z.boolean() } }, (request) => {
  const [doors, { body }] = [request.store('doors'), request];
  return serve(
    request,
    { what: 'door', values: body },
    () => doors.update('front', body) ?? doors.insert({ id: 'front', ...body }),
  );
});

console.log(`The site is at ${(await listen()).url}`);
