import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { CARD_PATH, type Card } from '../api/card.ts';
import type { Upstream } from '../api/env-document.ts';
import type { HttpClient } from '../lib/http.ts';
import type { Queryable } from '../store/database.ts';
import { readCard, saveCard } from '../store/envs/remembered.ts';
import { jsonOrText } from '../triggers/paths.ts';
import type { World } from './world.ts';

const REFRESH_MS = 30_000;
const RETRY_MS = 2000;
const STORED_WAIT_MS = 500;
const TIMEOUT_MS = 5000;

// Each part that we read falls back alone, so that one odd field does not hide the endpoints to guard.
const optional = <T extends z.ZodType>(schema: T) => schema.optional().catch(undefined);
const text = optional(z.string());
const params = z.looseObject({
  endpoint: text,
  methods: optional(z.record(z.string(), z.looseObject({ method: text, endpoint: text }).catch({}))),
  routes: optional(z.array(z.looseObject({ method: z.string(), path: z.string(), name: z.string() }))),
  state: optional(z.looseObject({ path: text })),
  domains: optional(z.array(z.string())),
});
const cardSchema = z.looseObject({
  url: text,
  additionalInterfaces: optional(z.array(z.looseObject({ url: z.string() }))),
  capabilities: z.looseObject({
    extensions: optional(z.array(z.looseObject({ uri: z.string(), params: optional(params) }))),
  }),
});

interface Known {
  card?: Card | null;
  former?: Card;
  /** When it is to be read again. */
  staleAt: number;
  reading?: Promise<Card | null>;
}

/** A site that fails on its card's path may have none, or may be starting. These are its control paths if it has one. */
const USUAL_CARD: Card = { additionalInterfaces: [{ url: '/mcp' }] };

/** All copies of one entry have the same card, and their ports are used again by others. */
const keyOf = ({ url, perRollout }: Upstream): string => perRollout?.pool ?? url;

/** A card that was once read is served from memory, and read again in the background. */
export function createCards(client: HttpClient, db: Queryable): Pick<World, 'card' | 'knownCard' | 'formerCard'> {
  const known = new LRUCache<string, Known>({ max: 10_000 });

  async function read(upstream: Upstream, entry: Known): Promise<Card | null> {
    const { url, perRollout, roleKey } = upstream;
    const headers = perRollout ? { 'agentenv-role-key': roleKey ?? '' } : {};
    const { status, body } = await client.send(url, CARD_PATH, { method: 'GET', headers, timeoutMs: TIMEOUT_MS });
    const card = status === 200 ? cardSchema.safeParse(jsonOrText(body.toString())).data : undefined;
    // Sites are served without Postgres.
    if (card && !isDeepStrictEqual(card, entry.card)) saveCard(db, keyOf(upstream), card).catch(() => {});
    // A site that is restarting may lack its card for a moment.
    if (card ?? entry.card) return card ?? (entry.card as Card);
    const isFailing = status >= 500 || status === 408 || status === 429;
    if (isFailing) entry.staleAt = Date.now() + RETRY_MS;
    const stored = readCard(db, keyOf(upstream)).catch(() => undefined);
    const former = await Promise.race([stored, sleep(STORED_WAIT_MS, undefined, { ref: false })]);
    entry.former = former ?? (isFailing ? (entry.former ?? USUAL_CARD) : undefined);
    return null;
  }

  function refresh(upstream: Upstream): Promise<Card | null> {
    const entry = known.get(keyOf(upstream)) ?? { staleAt: 0 };
    known.set(keyOf(upstream), entry);
    entry.staleAt = Date.now() + REFRESH_MS;
    entry.reading ??= read(upstream, entry)
      .then((card) => {
        entry.card = card;
        return card;
      })
      .finally(() => {
        entry.reading = undefined;
      });
    return entry.reading;
  }

  function knownCard(upstream: Upstream): Card | null | undefined {
    const entry = known.get(keyOf(upstream));
    if (entry?.card !== undefined && Date.now() > entry.staleAt) refresh(upstream).catch(() => {});
    return entry?.card;
  }

  return {
    knownCard,
    formerCard: (upstream) => known.get(keyOf(upstream))?.former,
    async card(upstream, fresh) {
      const card = fresh ? undefined : knownCard(upstream);
      // Whoever can wait should not act on an answer that may be a starting site's.
      const isInDoubt = card === null && known.get(keyOf(upstream))?.former !== undefined;
      return card === undefined || isInDoubt ? refresh(upstream) : card;
    },
  };
}
