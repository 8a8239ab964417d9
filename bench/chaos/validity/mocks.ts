// The upstreams of the graded runs: two sites in processes that can be killed, and an MCP server.
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { unusedPort } from '../../../test/support/ports.ts';
import { launch } from '../../../test/support/processes.ts';
import { scratchDir } from '../../../test/support/services.ts';
import { startMcpServer } from '../../../test/support/upstreams.ts';
import { Member } from '../cluster.ts';
import { DEEDS_FILE, type Deed, DOOM_FILE, type Doom, now, readDeeds } from './sites/deeds.ts';

export const SHOP_KEYS = { roleKey: 'the-role-key', controlToken: 'the-control-token' };

export type SiteName = 'shop' | 'forum';

export interface Mocks {
  sites: Record<SiteName, Member>;
  browserUrl: string;
  doom(site: SiteName, doom: Doom): void;
  hasReceived(call: string): boolean;
  deeds(): Deed[];
}

async function startSite(name: SiteName, variables: object = {}): Promise<Member> {
  const cwd = scratchDir();
  const env = { PORT: String(await unusedPort()), ...variables };
  const file = fileURLToPath(new URL(`sites/${name}.ts`, import.meta.url));
  return new Member(name, async () => {
    const running = launch([process.execPath, '--import', import.meta.resolve('tsx'), file], { cwd, env });
    return Object.assign(running, { url: (await running.says(/is at (\S+)/, 120_000))[1] });
  }).start();
}

/** Like a browser's server, it keeps the pages that were opened in each MCP session. */
async function startBrowser(deeds: Deed[]): Promise<string> {
  const pages = new Map<string, string[]>();
  const server = await startMcpServer({
    open_page({ call, linger = 0 }: { call: string; linger?: number }) {
      const { session } = server.calls.pop();
      pages.set(session, [...(pages.get(session) ?? []), call]);
      deeds.push({ site: 'browser', what: 'page', call, at: now() });
      return sleep(linger, pages.get(session));
    },
  });
  server.server.keepAliveTimeout = 120_000;
  return server.url;
}

export async function startMocks(): Promise<Mocks> {
  const inBrowser: Deed[] = [];
  const [shop, forum, browserUrl] = await Promise.all([
    startSite('shop', {
      WEBSITE_DATA_DIR: 'data',
      WEBSITE_ROLE_KEY: SHOP_KEYS.roleKey,
      AGENTENV_CONTROL_TOKEN: SHOP_KEYS.controlToken,
    }),
    startSite('forum'),
    startBrowser(inBrowser),
  ]);
  const sites = { shop, forum };
  const files = [shop, forum].map(({ running }) => join(running.cwd, DEEDS_FILE));
  for (const file of files) writeFileSync(file, '');
  return {
    sites,
    browserUrl,
    doom(site, doom) {
      const file = join(sites[site].running.cwd, DOOM_FILE);
      writeFileSync(`${file}.new`, JSON.stringify(doom));
      renameSync(`${file}.new`, file);
    },
    hasReceived: (call) =>
      inBrowser.some((deed) => deed.call === call) || files.some((file) => readFileSync(file).includes(`"${call}"`)),
    deeds: () => [...files.flatMap(readDeeds), ...inBrowser],
  };
}
