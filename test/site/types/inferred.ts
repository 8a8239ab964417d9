import { createSite, z } from '../../../site/index.ts';

const { api } = createSite({ name: 'shop', collections: { items: z.object({ id: z.int(), title: z.string() }) } });

api.post('/items/{id:int}/:slug', { query: { page: z.int().default(1) }, body: { at: z.date() } }, (context) => {
  const { params, query, body, store } = context;
  const title = store('items').get(params.id)?.title;
  [params.id, params.slug, query.page, body.at, title] satisfies [number, string, number, Date, string | undefined];
  // @ts-expect-error the path has no such parameter
  params.other;
  // @ts-expect-error the body has no such field
  body.other;
  // @ts-expect-error there is no such collection
  store('other');
  // @ts-expect-error a title is a string
  store('items').insert({ title: 1 });
});

api.get('/items/:id', { params: { id: z.int() } }, ({ params }) => params.id satisfies number);
