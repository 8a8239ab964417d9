// What the recording and the tests share.
import { fileURLToPath } from 'node:url';
import { startSite } from '../site/support.ts';

export const FIXTURES = fileURLToPath(new URL('../fixtures', import.meta.url));
/** Stands in the dump for the address of the mock site. */
export const SITE_URL = 'http://site.invalid';
export const SIGNING_SECRET = 'issued-by-the-sender';

export const startShop = (dataDir) =>
  startSite({}, (api) => api.post('/api/items', ({ store }) => store('items').insert({}).id), { dataDir });
