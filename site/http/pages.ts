import { realpathSync } from 'node:fs';
import { readFile, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';
import type { Context } from 'koa';
import send from 'send';
import { HTML_TYPE, type Reply } from '../api/reply.ts';
import { prefixLinks, withBase } from './markup.ts';
import type { Visit } from './visit.ts';

/** Stands for a reply that has already been written to the socket. */
export const SENT: Reply = { status: 200 };

export interface Pages {
  file(ctx: Context, visit: Visit): Promise<Reply | undefined>;
  /** The root index.html, for paths that the page's own router may know. */
  fallback(ctx: Context, visit: Visit): Promise<Reply | undefined>;
}

const HIDDEN = /(^|[/\\])\./;
const NOT_A_PAGE = /^\/api(\/|$)|\.[^/.]*$/;

export const redirectTo = (path: string, ctx: Context, visit: Visit): Reply => ({
  status: 307,
  headers: [['Location', visit.publicUrl + path + ctx.search]],
});

export function createPages(folder: string): Pages {
  const root = realpathSync(folder);

  /** Symlinks are resolved first, so that none leads out of the folder. */
  async function locate(path: string): Promise<{ file: string; isFile: boolean } | undefined> {
    if (HIDDEN.test(path)) return undefined;
    try {
      const file = await realpath(join(root, path));
      return HIDDEN.test(relative(root, file)) ? undefined : { file, isFile: (await stat(file)).isFile() };
    } catch {
      return undefined;
    }
  }

  async function serve(path: string, ctx: Context, { prefix }: Visit): Promise<Reply | undefined> {
    const found = await locate(path);
    if (!found?.isFile) return undefined;
    if (/\.html?$/i.test(path)) {
      const page = prefixLinks(await readFile(found.file), prefix);
      return { status: 200, type: HTML_TYPE, body: path === '/index.html' ? withBase(page, prefix, ctx.path) : page };
    }
    ctx.respond = false;
    ctx.status = 200;
    send(ctx.req, encodeURIComponent(basename(found.file)), { root: dirname(found.file) }).pipe(ctx.res);
    return SENT;
  }

  return {
    async file(ctx, visit) {
      const path = percentDecode(ctx.path);
      if (path.endsWith('/')) return serve(`${path}index.html`, ctx, visit);
      const reply = await serve(path, ctx, visit);
      return reply ?? ((await locate(`${path}/index.html`)) && redirectTo(`${ctx.path}/`, ctx, visit));
    },
    fallback: async (ctx, visit) => (NOT_A_PAGE.test(ctx.path) ? undefined : serve('/index.html', ctx, visit)),
  };
}
