import { createSite, NotFound, z } from '../../../dist/site/index.js';

const { api, listen } = createSite({ name: 'library', data: process.env.SEED });

api.get('/api/books/:id', { params: { id: z.int() } }, ({ params, store }) => {
  const book = store('books').get(params.id);
  if (!book) throw new NotFound('no such book');
  return book;
});
api.post('/api/loans', { body: { book: z.int() } }, ({ body, store }) => store('loans').insert(body));
await listen();
