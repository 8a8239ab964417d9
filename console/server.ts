import { readFileSync } from 'node:fs';
import type { RequestListener } from 'node:http';
import { extname } from 'node:path';
import Koa, { type Middleware } from 'koa';
import { BUILT_PAGE } from './built-page.ts';
import { type ConsoleSettings, SETTINGS_PATH, SIGN_IN_PREFIX } from './settings.ts';

export interface ConsoleOptions extends ConsoleSettings {
  /** Answers every control and automation route, and checks the token itself. */
  api: Middleware;
  token: string;
}

export interface ConsoleApp {
  callback: RequestListener;
  /** The token is in its fragment, which a browser sends to no server. */
  signInPath: string;
}

const FILES = { '/': 'index.html', '/main.js': 'main.js', '/main.css': 'main.css', '/icon.svg': 'icon.svg' };

const POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
  ...['base-uri', 'form-action', 'frame-ancestors'].map((directive) => `${directive} 'none'`),
  "require-trusted-types-for 'script'",
];

const HEADERS = {
  'content-security-policy': POLICY.join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
};

/** Needs a port of its own. It sets no cookie, since a browser would send one to the sites on the gateway's port. */
export function consoleApp({ api, token, temporalUi, namespace }: ConsoleOptions): ConsoleApp {
  const assets = new Map<string, { type: string; body: unknown }>([
    [SETTINGS_PATH, { type: 'json', body: { temporalUi, namespace } }],
  ]);
  for (const [path, file] of Object.entries(FILES)) {
    assets.set(path, { type: extname(file), body: readFileSync(new URL(file, BUILT_PAGE)) });
  }

  const app = new Koa();
  // Koa would only report browsers that left; the API logs its own failures.
  app.silent = true;
  app.use(async (ctx, next) => {
    ctx.set(HEADERS);
    const asset = ['GET', 'HEAD'].includes(ctx.method) && assets.get(ctx.path);
    if (asset) Object.assign(ctx, asset);
    else await api(ctx, next);
  });
  return { callback: app.callback(), signInPath: `/${SIGN_IN_PREFIX}${encodeURIComponent(token)}` };
}
