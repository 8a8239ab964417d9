// The card by which an env, a site or a server says what it offers.

export interface CardExtension {
  uri: string;
  params?: {
    endpoint?: string;
    methods?: Record<string, { method?: string; endpoint?: string }>;
    routes?: { method: string; path: string; name: string }[];
    state?: { path?: string };
    domains?: string[];
    stagecue?: Abilities;
  } | null;
}

/** What an upstream says that it does for us. */
export interface Abilities {
  rollouts?: boolean;
  envs?: boolean;
  idempotency?: boolean;
}

/** An upstream's /.well-known/agent-env.json. */
export interface Card {
  url?: string;
  additionalInterfaces?: { url: string }[] | null;
  capabilities?: { extensions?: CardExtension[] | null } | null;
}

export const CARD_PATH = '/.well-known/agent-env.json';
export const STATE_PATH = '/go';
export const WEBSITE_EXTENSION = 'urn:agentenv:website/v1';
export const CLOCK_EXTENSION = 'urn:agentenv:clock/v1';

export const extensionParams = (card: Card | null | undefined, uri: string): CardExtension['params'] =>
  card?.capabilities?.extensions?.find((extension) => extension.uri === uri)?.params;

/** Undefined unless the site is made with our SDK, or says that it behaves like one. */
export const abilitiesOf = (card: Card | null | undefined): Abilities | undefined =>
  extensionParams(card, WEBSITE_EXTENSION)?.stagecue;
