// A small synthetic website. `stagecue up` runs it, and tells it its port and keys.
import { createSite, NotFound, z } from 'stagecue/site';

const { api, listen } = createSite({
  name: 'shop',
  static: new URL('pages', import.meta.url),
  data: new URL('seed.json', import.meta.url),
  collections: {
    orders: z.object({ id: z.int(), item: z.string(), status: z.enum(['shipped', 'delayed']) }),
  },
});

api.get('/api/orders', { name: 'list_orders', description: 'Every order.', tool: true }, ({ store }) => ({
  orders: store('orders').all(),
}));

// Only the carrier may call this, so a trigger can and an agent cannot.
api.post('/api/orders/{id:int}/delay', { name: 'delay_order', roles: ['carrier'] }, ({ params, store }) => {
  const order = store('orders').update(params.id, { status: 'delayed' });
  if (!order) throw new NotFound('There is no such order.');
  return order;
});

await listen();
