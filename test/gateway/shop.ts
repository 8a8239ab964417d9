import { newEnv } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';

export const each = (id, when, actions = []) => ({
  id,
  when: { type: 'website', app: 'shop', repeat: true, ...when },
  actions,
});
export const echo = (body) => [{ type: 'http', app: 'shop', method: 'POST', path: '/echo', body }];
export const answering = (status) => (_, res) => res.writeHead(status).end();

export async function shop(routes, document) {
  const site = await startSite(routes);
  const env = await newEnv({ websites: { shop: { url: site.url } }, ...document });
  const counts = async () =>
    Object.fromEntries((await env.settle()).triggers.map(({ id, fire_count }) => [id, fire_count]));
  const echoed = async () => (await env.settle()) && site.at('/echo').map(({ text }) => JSON.parse(text));
  return { site, env, counts, echoed };
}
