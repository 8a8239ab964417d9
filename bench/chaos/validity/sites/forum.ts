// A site with no card, as lenient about bodies as web frameworks are. It keeps a copy for each `sid`, drops no
// repeats, and is served again under any /board-<name>. Its deeds are its data.
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { DEEDS_FILE, type Deed, perform, readDeeds } from './deeds.ts';

type Post = Deed & { board?: string };

const posts: Post[] = readDeeds(DEEDS_FILE).filter(({ what }) => what === 'order');

/** JSON, a list of it, or a form, whatever the type says. The last of a repeated field counts. */
async function itemsOf(request: IncomingMessage): Promise<Record<string, unknown>[]> {
  const sent = await buffer(request);
  const bytes = request.headers['content-encoding'] === 'gzip' ? gunzipSync(sent) : sent;
  const charset = /charset=([\w-]+)/.exec(request.headers['content-type'] ?? '')?.[1];
  const decoder = new TextDecoder(charset);
  const text = decoder.decode(bytes).trim();
  if (/^[[{]/.test(text)) return [JSON.parse(text)].flat();
  const unescaped = (part: string): string =>
    part.replace(/(%\w\w)+/g, (escapes) => decoder.decode(Buffer.from(escapes.replaceAll('%', ''), 'hex')));
  return [Object.fromEntries(text.split('&').map((pair) => pair.split('=').map(unescaped)))];
}

async function answer(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
  const { pathname, searchParams } = new URL(`http://forum${request.url}`);
  const [, board, path] = /^(\/board-\w+)?(.*?)\/?$/.exec(decodeURIComponent(pathname)) as string[];
  const { call = '', sid: copy, trigger, linger } = Object.fromEntries(searchParams);
  const own = (): string[] =>
    posts.filter((post) => post.copy === copy && post.board === board).map((post) => post.call);
  const manner = { lingerMs: Number(linger ?? 0), beginAnswer: () => response.write('[') };
  const deed = (what: Deed['what'], values?: Deed['values']) => ({
    site: 'forum' as const,
    what,
    call,
    copy,
    board,
    values,
  });

  switch (`${request.method} ${path}`) {
    case 'GET /go':
      return { state_diff: { orders: { added: own().map((id) => ({ id })) } } };
    case 'GET /api/orders':
      return perform(deed('look'), own, manner);
    case 'POST /api/orders':
      for (const { qty, name } of await itemsOf(request)) {
        const post = deed('order', { qty: Number(qty), name: String(name) });
        await perform(post, () => posts.push({ ...post, at: 0 }), manner);
      }
      return {};
    // It reads no body, so it acts on a request that is never finished.
    case 'POST /ping':
      return perform(deed('ping'), () => ({}), manner);
    case 'POST /receipts':
      return perform(deed('receipt', { trigger }), () => ({}), manner);
  }
  response.statusCode = 404;
  return {};
}

createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
  response.setHeader('content-type', 'application/json');
  const body = await answer(request, response).catch(({ message }: Error) => {
    response.statusCode = 400;
    return { error: message };
  });
  response.end(JSON.stringify(body));
}).listen(Number(process.env.PORT), '127.0.0.1', () =>
  console.log(`The site is at http://127.0.0.1:${process.env.PORT}`),
);
