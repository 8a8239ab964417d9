import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { jsonOrText } from '../../triggers/paths.ts';
import type { Upstream } from '../../triggers/schema/env.ts';
import { CARD_PATH, type Card, CardUnavailable, type World } from '../../triggers/world.ts';
import type { HttpClient } from './http.ts';

const REFRESH_MS = 30_000;
const TIMEOUT_MS = 5000;

// Each part that we read falls back alone, so that one odd field does not hide the endpoints to guard.
const optional = <T extends z.ZodType>(schema: T) => schema.optional().catch(undefined);
const text = optional(z.string());
const params = z.looseObject({
  endpoint: text,
  methods: optional(z.record(z.string(), z.looseObject({ method: text, endpoint: text }).catch({}))),
  routes: optional(z.array(z.looseObject({ method: z.string(), path: z.string(), name: z.string() }))),
  state: optional(z.looseObject({ path: text })),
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
  askedAt: number;
  reading?: Promise<Card | null>;
}

/** A card that was once read is served from memory, and read again in the background. */
export function createCards(client: HttpClient): Pick<World, 'card' | 'knownCard'> {
  const known = new LRUCache<string, Known>({ max: 10_000 });

  async function read(url: string): Promise<Card | null> {
    const { status, body } = await client.send(url, CARD_PATH, { method: 'GET', headers: {}, timeoutMs: TIMEOUT_MS });
    if (status >= 500 || status === 408 || status === 429) throw new CardUnavailable(`its card answered ${status}`);
    return (status === 200 && cardSchema.safeParse(jsonOrText(body.toString())).data) || null;
  }

  function refresh(url: string): Promise<Card | null> {
    const entry = known.get(url) ?? { askedAt: 0 };
    known.set(url, entry);
    entry.askedAt = Date.now();
    entry.reading ??= read(url)
      .then((card) => {
        // A site that is restarting may lack its card for a moment, and its control paths must stay guarded.
        entry.card = card ?? entry.card ?? null;
        return entry.card;
      })
      .finally(() => {
        entry.reading = undefined;
      });
    return entry.reading;
  }

  function knownCard({ url }: Upstream): Card | null | undefined {
    const entry = known.get(url);
    if (entry?.card !== undefined && Date.now() - entry.askedAt > REFRESH_MS) refresh(url).catch(() => {});
    return entry?.card;
  }

  return {
    knownCard,
    async card(upstream, fresh) {
      const card = fresh ? undefined : knownCard(upstream);
      return card === undefined ? refresh(upstream.url) : card;
    },
  };
}
