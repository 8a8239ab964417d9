import { realpathSync } from 'node:fs';
import { readFile, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join, relative, sep } from 'node:path';
import type { Context } from 'koa';
import send from 'send';
import { HTML_TYPE, type Reply } from '../api/reply.ts';
import { NotFound } from '../errors.ts';
import { prefixLinks, withBase } from './markup.ts';
import type { Visit } from './visit.ts';

/** Stands for a reply that has already been written to the socket. */
export const SENT: Reply = { status: 200 };

export interface Pages {
  /** Each file has one address, or a trigger on its path would miss the others. */
  file(ctx: Context, visit: Visit): Promise<Reply | undefined>;
  /** The root index.html, for paths that the page's own router may know. */
  fallback(ctx: Context, visit: Visit): Promise<Reply | undefined>;
}

const HIDDEN = /(^|[/\\])\./;
const INDEX = 'index.html';
/** An empty or dot segment, or a backslash, once %2F is decoded too. */
const NOT_PLAIN = /\/\/|\\|\/\.\.?(\/|$)/;
const NOT_A_PAGE = /^\/api(\/|$)|\.[^/.]*$/;

export const redirectTo = (path: string, ctx: Context, visit: Visit): Reply => ({
  status: 307,
  headers: [['Location', visit.publicUrl + path + ctx.search]],
});

const folded = (path: string): string => path.normalize().toLowerCase();

export function createPages(folder: string): Pages {
  const root = realpathSync(folder);

  /** Symlinks are resolved first, so that none leads out of the folder. */
  async function locate(path: string): Promise<string | undefined> {
    if (HIDDEN.test(path)) return undefined;
    try {
      const file = await realpath(join(root, path));
      return !HIDDEN.test(relative(root, file)) && (await stat(file)).isFile() ? file : undefined;
    } catch {
      return undefined;
    }
  }

  /** Some file systems ignore case and Unicode form, so the name on the disk decides. */
  function addressOf(path: string, file: string): string {
    const onDisk = `/${relative(root, file).replaceAll(sep, '/')}`;
    const name = folded(onDisk) === folded(path) ? onDisk : path;
    return name.endsWith(`/${INDEX}`) ? name.slice(0, -INDEX.length) : name;
  }

  async function serve(path: string, found: string, ctx: Context, { prefix }: Visit): Promise<Reply> {
    if (/\.html?$/i.test(path)) {
      const page = prefixLinks(await readFile(found), prefix);
      return { status: 200, type: HTML_TYPE, body: path === `/${INDEX}` ? withBase(page, prefix, ctx.path) : page };
    }
    ctx.respond = false;
    ctx.status = 200;
    send(ctx.req, encodeURIComponent(basename(found)), { root: dirname(found) }).pipe(ctx.res);
    return SENT;
  }

  return {
    async file(ctx, visit) {
      const asked = decodeURIComponent(visit.path);
      if (NOT_PLAIN.test(asked)) return undefined;
      const bare = asked.replace(/\/$/, '');
      for (const path of bare ? [bare, `${bare}/${INDEX}`] : [`/${INDEX}`]) {
        const found = await locate(path);
        if (!found) continue;
        if (/%2F/i.test(visit.path)) throw new NotFound();
        const address = addressOf(path, found);
        if (address === asked) return serve(path, found, ctx, visit);
        return redirectTo(address.split('/').map(encodeURIComponent).join('/'), ctx, visit);
      }
      return undefined;
    },
    async fallback(ctx, visit) {
      const asked = decodeURIComponent(visit.path);
      if (NOT_A_PAGE.test(asked) || NOT_PLAIN.test(asked)) return undefined;
      const found = await locate(`/${INDEX}`);
      return found ? serve(`/${INDEX}`, found, ctx, visit) : undefined;
    },
  };
}
