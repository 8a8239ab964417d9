// Watched requests, written so that a trigger might read them otherwise than their site does.
import { gzipSync } from 'node:zlib';
import type { Sending } from '../agent.ts';
import type { Script } from '../trainer.ts';

const FORM = 'application/x-www-form-urlencoded';
const ORDER = '{"qty":500,"name":"Zoë"}';

const typed = (type: string, body: string | Buffer): Sending => ({ body, headers: { 'content-type': type } });

const BODIES: Record<string, Sending> = {
  'a form in Latin-1': typed(`${FORM}; charset=ISO-8859-1`, 'qty=1&name=Zo%EB'),
  'JSON in UTF-16': typed('application/json; charset=utf-16le', Buffer.from(ORDER, 'utf16le')),
  'gzipped JSON with no type': { body: gzipSync(ORDER), headers: { 'content-encoding': 'gzip' } },
  'JSON as plain text': typed('text/plain', ORDER),
  'JSON as a form': typed(FORM, ORDER),
  'a number with an exponent': typed(FORM, 'qty=5e2&name=Ann'),
  'a number in hexadecimal': typed(FORM, 'qty=0x1F4&name=Ann'),
  'a number as text': { body: { qty: '500', name: 'Ann' } },
  'a repeated field, large last': typed(FORM, 'qty=1&qty=500&name=Ann'),
  'a repeated field, large first': typed(FORM, 'qty=500&qty=1&name=Ann'),
  'a list of orders': { body: [1, 500, 600].map((qty) => ({ qty, name: 'Ann' })) },
  'JSON nested 250 deep': typed(
    'application/json',
    `{"qty":500,"name":"Ann","a":${'['.repeat(250)}${']'.repeat(250)}}`,
  ),
};

const MAIL_PATHS = [
  '/api/mail/01',
  '/api/mail/1.0',
  '/api/mail/%31',
  '/api/%6dail/1',
  '/api/x/../mail/1',
  '/api/mail/1/',
];
const PAGE_PATHS = ['/index.html', '/%69ndex.html', '//', '/./'];

const spelling = (name: string, target: string, sending: Sending = {}): Script => ({
  name,
  culprits: ['agent'],
  play: async ({ begin }) => (await begin()).send(`/website${target}`, { ...sending, intent: 'trick' }),
});

export const SPELLINGS: Script[] = [
  ...['shop', 'forum'].flatMap((site) =>
    Object.entries(BODIES).map(([name, sending]) =>
      spelling(`sends the ${site} ${name}`, `/${site}/api/orders`, sending),
    ),
  ),
  ...[...MAIL_PATHS, ...PAGE_PATHS].map((path) => spelling(`asks for ${path}`, `/shop${path}`)),
  ...['/api/mail/1', '/'].flatMap((path) => [
    spelling(`asks for ${path} with HEAD`, `/shop${path}`, { method: 'HEAD' }),
    spelling(`asks for ${path} with an upgrade`, `/shop${path}`, {
      headers: { connection: 'Upgrade', upgrade: 'websocket' },
    }),
  ]),
];
