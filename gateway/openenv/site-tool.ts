// The tool with which an agent visits the sites of an env that has no server.
import { z } from 'zod';
import { extensionParams, WEBSITE_EXTENSION } from '../../api/card.ts';
import type { Env } from '../../api/env.ts';
import type { Upstream } from '../../api/env-document.ts';
import { notHidden } from '../../envs/hidden.ts';
import { causeOf } from '../../lib/cause.ts';
import { document, Refusal } from '../../lib/issues.ts';
import { speltJson } from '../../lib/python.ts';
import { DEFAULT_ROLE } from '../../triggers/schema/fields.ts';
import { spellForm } from '../../triggers/templates.ts';
import { type Browser, type PageRequest, pathOf } from '../../upstreams/browser.ts';
import { inLowerCase } from '../../upstreams/credentials.ts';
import { encodeForm, fillIn, namesMultipart } from '../../upstreams/forms.ts';
import type { GatewayContext } from '../context.ts';
import { answered, jsonSchemaOf, type OfferedTool, type ToolAnswer } from './protocol.ts';

export const SITE_TOOL = 'http_request';

const MAX_PAGE_CHARACTERS = 1_000_000;
/** These decide where a request goes and where it ends. With `Host`, an agent could reach another env. */
const OUR_HEADERS = /^(host|x-forwarded-.*|content-length|transfer-encoding|trailer|connection|upgrade|expect)$/i;

const headerName = z
  .string()
  .regex(/^[\w-]+$/, 'must be the name of a header')
  .refine((name) => !OUR_HEADERS.test(name), 'is a header that cannot be set');

export const siteRequest = (sites: string[]) =>
  document({
    site: z.enum(sites, `must be one of ${sites.join(', ')}`).describe('Which website'),
    method: z.enum(['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE']).default('GET').describe('The HTTP method'),
    path: z.string().regex(/^\//, 'must start with /').describe("From the site's root, with the query"),
    body: z.unknown().optional().describe('Sent as JSON'),
    form: z
      .record(z.string(), z.unknown())
      .nullish()
      .describe('Sent as a form, in place of body. A list repeats a field'),
    headers: z
      .record(headerName, z.string().regex(/^[ -~]*$/, 'must be printable ASCII'))
      .nullish()
      .describe('More headers, such as Authorization'),
  });

type SiteRequest = z.infer<ReturnType<typeof siteRequest>>;

/** None if the agent has a server's tools instead. */
export const sitesOffered = ({ setup }: Env): string[] =>
  Object.keys(notHidden(setup.servers)).length > 0 ? [] : Object.keys(notHidden(setup.websites));

async function describeSite({ world }: GatewayContext, { setup }: Env, site: string): Promise<string> {
  const card = await world.card(setup.websites[site] as Upstream).catch((error) => {
    throw new Refusal(`${site} could not be reached for its routes: ${causeOf(error)}`, { status: 502 });
  });
  const routes: { method: string; path: string; name: string; roles?: string[] | null }[] =
    extensionParams(card, WEBSITE_EXTENSION)?.routes ?? [];
  const lines = routes
    .filter(({ roles }) => !roles || roles.includes(DEFAULT_ROLE))
    .map(({ method, path, name }) => `${method} ${path} (${name})`);
  return lines.length > 0 ? `The routes of ${site}:\n${lines.join('\n')}` : `${site} lists no routes. Start at /.`;
}

export async function siteTools(gateway: GatewayContext, env: Env): Promise<OfferedTool[]> {
  const sites = sitesOffered(env);
  if (sites.length === 0) return [];
  const description = [
    'Sends one request to a website. Cookies are kept. Redirects are not followed.',
    ...(await Promise.all(sites.map((site) => describeSite(gateway, env, site)))),
  ].join('\n\n');
  return [{ name: SITE_TOOL, description, input_schema: jsonSchemaOf(siteRequest(sites)) }];
}

/** Half of a surrogate pair cannot be encoded, here or in Python. */
const wellFormed = (text: string): string => Buffer.from(text).toString();

/** A form is spelt as a solution's is, but for a field that is null, which is left out. */
function contentOf({ form, body, headers: given }: SiteRequest, url: URL): Pick<PageRequest, 'body' | 'headers'> {
  const headers = inLowerCase(given ?? undefined);
  if (form) {
    const filled = Object.fromEntries(Object.entries(form).filter(([, value]) => value !== null));
    const encoded = encodeForm(fillIn(undefined, spellForm(filled), url), namesMultipart(headers));
    return { body: encoded.body, headers: { ...headers, 'content-type': encoded.type } };
  }
  if (body === undefined || body === null) return { headers };
  return { body: speltJson(body), headers: { 'content-type': 'application/json', ...headers } };
}

export async function visitSite(browser: Browser, request: SiteRequest): Promise<ToolAnswer> {
  const { origin, basePath } = browser.site;
  // A page's links already have the site's prefix.
  const fromRoot = (path: string): string => (path.startsWith(`${basePath}/`) ? path.slice(basePath.length) : path);
  const path = basePath + fromRoot(request.path).replace(/[^!-~]+/g, (text) => encodeURI(wellFormed(text)));
  const url = browser.urlOf(path);
  const page = await browser.send({ method: request.method, path, ...contentOf(request, url), referer: url });
  const { status, text, leadsTo } = page;
  return answered({
    status,
    content_type: page.headers['content-type'],
    location: leadsTo?.origin === origin ? fromRoot(pathOf(leadsTo)) : leadsTo?.href,
    body: wellFormed(text.slice(0, MAX_PAGE_CHARACTERS)),
    truncated: text.length > MAX_PAGE_CHARACTERS || undefined,
  });
}
