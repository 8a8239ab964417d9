import { createSite } from 'stagecue/site';

const { api, listen } = createSite({ name: 'counter' });

api.get('/page', {}, ({ store }) => ({ count: store('counters').all()[0]?.count ?? 0 }));

api.post('/count', { name: 'count', tool: true }, ({ store }) => {
  const counters = store('counters');
  const [counter] = counters.all();
  return counter ? counters.update(counter.id, { count: Number(counter.count) + 1 }) : counters.insert({ count: 1 });
});

console.log(`The site is at ${(await listen()).url}`);
