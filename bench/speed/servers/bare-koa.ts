// Koa with nothing to do: it reads a request's body, and answers with the same small JSON.
import { buffer } from 'node:stream/consumers';
import Koa from 'koa';

const BOOK = { id: 99_000, title: 'Book 99000', shelf: 0, tags: ['fiction', 'new'] };

new Koa()
  .use(async (ctx) => {
    if (ctx.method === 'POST') await buffer(ctx.req);
    ctx.body = BOOK;
  })
  .listen(Number(process.env.PORT), '127.0.0.1');
