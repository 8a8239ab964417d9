// The env that is played. Every fire leaves a receipt at the forum, which names its trigger and the provoking call.
import { type Mocks, SHOP_KEYS } from './mocks.ts';
import type { Deed } from './sites/deeds.ts';

export type WrongKind =
  | 'lost fire'
  | 'extra fire'
  | 'early release'
  | 'no answer from the site'
  | 'no gateway'
  | "another run's data"
  | 'trespass'
  | 'miscredited change';

interface Cue {
  when: object;
  hasBarrier?: boolean;
  /** Whether a mock's deed should fire it. This is the scenario's meaning, said without the product's matcher. */
  isDue(deed: Deed): boolean;
}

const on = (app: string, method: string, path: string, where?: object): object => ({
  type: 'website',
  app,
  method,
  path: { equals: path },
  where,
  repeat: true,
});

const orderCues = (app: string): Record<string, Cue> => ({
  [`${app}-large`]: {
    when: on(app, 'POST', '/api/orders', { qty: { gt: 100 } }),
    isDue: ({ site, what, values }) => site === app && what === 'order' && Number(values?.qty) > 100,
  },
  [`${app}-zoe`]: {
    when: on(app, 'POST', '/api/orders', { name: { equals: 'Zoë' } }),
    isDue: ({ site, what, values }) => site === app && what === 'order' && values?.name === 'Zoë',
  },
});

/** The triggers that fire for each call, by id. */
export const CUES: Record<string, Cue> = {
  ...orderCues('shop'),
  ...orderCues('forum'),
  mail: { when: on('shop', 'GET', '/api/mail/1'), hasBarrier: true, isDue: ({ values }) => values?.mail === 1 },
  home: { when: on('shop', 'GET', '/'), isDue: ({ site, what }) => site === 'shop' && what === 'page' },
  ping: { when: on('forum', 'POST', '/ping'), isDue: ({ what }) => what === 'ping' },
  tool: {
    when: { type: 'action', tool: 'open_page', repeat: true },
    hasBarrier: true,
    isDue: ({ site }) => site === 'browser',
  },
};

/** The state trigger. It fires once, if the shop's door has ever been open. */
export const ALARM = 'alarm';
export const EXECUTOR_ROLE = 'host';

export function documentOf(
  { sites, browserUrl }: Mocks,
  forum: object = { url: sites.forum.url, rolloutParam: 'sid' },
): object {
  const call = '${args.call}';
  const receipt = (query: object) => ({ type: 'http', app: 'forum', method: 'POST', path: '/receipts', query });
  const gift = { type: 'http', app: 'shop', method: 'POST', path: '/api/gifts', query: { call } };
  const isOpen = { http: { app: 'shop', path: '/api/door' }, extract: 'open', predicate: { equals: true } };
  return {
    websites: { shop: { url: sites.shop.url, rolloutParam: 'sid', ...SHOP_KEYS }, forum },
    // Its sessions keep runs apart.
    servers: { browser: { url: browserUrl, allowShared: true } },
    // No action instructs the executor, which is here so that its role can be claimed.
    roles: { [EXECUTOR_ROLE]: { open: true } },
    executor: { a2a_url: `${sites.forum.url}/executor`, role: EXECUTOR_ROLE },
    triggers: [
      ...Object.entries(CUES).map(([id, { when, hasBarrier }]) => ({
        id,
        when,
        barrier: hasBarrier ? { at: 'provoking_call' } : undefined,
        actions: [...(id === 'mail' ? [gift] : []), receipt({ trigger: id, call })],
      })),
      { id: ALARM, when: { type: 'state', check: isOpen }, actions: [receipt({ trigger: ALARM })] },
    ],
  };
}
