import { z } from 'zod';
import { CARD_PATH, CLOCK_URI, RPC_PATH, WEBSITE_URI } from '../paths.ts';
import { type Endpoint, expect, type Probe, parsed, readJson } from './probe.ts';

const extensionParams = z.object({
  endpoint: z.string().nullish(),
  methods: z.record(z.string(), z.object({ method: z.string().nullish(), endpoint: z.string().nullish() })).nullish(),
});

const route = z.object({ method: z.string(), path: z.string(), name: z.string(), roles: z.string().array().nullish() });

const websiteParams = extensionParams.extend({
  domains: z.string().array(),
  routes: route.array().optional(),
  live: z.boolean().nullish(),
  health: z.string().startsWith('/').nullish(),
  session_cookie: z.string().nullish(),
  session_path: z.string().nullish(),
  state: z.object({ path: z.string().nullish() }).nullish(),
  clock: z.unknown().optional(),
  stagecue: z.object({ rollouts: z.boolean().optional() }).nullish(),
});

const wireCard = z.object({
  name: z.string(),
  url: z.string().nullish(),
  additionalInterfaces: z.object({ url: z.string(), transport: z.string() }).array().nullish(),
  capabilities: z.object({
    operations: z.string().array().nullish(),
    tools: z.object({ name: z.string() }).array().nullish(),
    extensions: z.object({ uri: z.string(), params: z.unknown().optional() }).array(),
  }),
});

export type CardRoute = z.output<typeof route>;

/** What the checks need from a card, in whichever revision of website/v1 it is written. */
export interface SiteCard extends Omit<z.output<typeof websiteParams>, 'methods'> {
  name: string;
  routes: CardRoute[];
  rpcPath: string;
  /** Undefined on cards from before operations were listed, which offer them all. */
  operations?: string[];
  mcpPath?: string;
  tools: string[];
  methods: Partial<Record<string, Endpoint>>;
  syncTime?: Endpoint;
}

function methodsOf({ endpoint, methods }: z.output<typeof extensionParams>): SiteCard['methods'] {
  return Object.fromEntries(
    Object.entries(methods ?? {}).flatMap(([name, method]) => {
      const path = method.endpoint ?? endpoint;
      return path ? [[name, { method: method.method?.toUpperCase() ?? 'POST', path }]] : [];
    }),
  );
}

export async function readCard(probe: Probe): Promise<SiteCard> {
  const { name, url, additionalInterfaces, capabilities } = readJson(await probe.get(CARD_PATH), wireCard);
  const paramsOf = (uri: string): unknown => capabilities.extensions.find((each) => each.uri === uri)?.params;
  expect(paramsOf(WEBSITE_URI), `the card does not declare ${WEBSITE_URI}`);
  const website = parsed(paramsOf(WEBSITE_URI), websiteParams, 'the website params');
  const methods = methodsOf(website);
  expect(website.routes || website.live, 'the website params have no routes list');
  expect(methods.ready || website.health, 'the card offers neither a ready operation nor a health path');
  return {
    ...website,
    name,
    methods,
    routes: website.routes ?? [],
    rpcPath: url ?? RPC_PATH,
    operations: capabilities.operations ?? undefined,
    mcpPath: additionalInterfaces?.find(({ transport }) => transport === 'mcp')?.url,
    tools: capabilities.tools?.map((tool) => tool.name) ?? [],
    syncTime: methodsOf(extensionParams.safeParse(paramsOf(CLOCK_URI)).data ?? {}).sync_time,
  };
}

/** A route that can be read with no arguments. */
export const plainRoute = ({ routes }: SiteCard): CardRoute | undefined =>
  routes.find(({ method, path }) => method === 'GET' && path !== '/' && !path.includes('{'));
