import { Skipped, type Subject, Warning } from './check.ts';
import { expect, type Probe } from './probe.ts';

const MAX_PAGES = 100;

async function listTools(probe: Probe, path: string): Promise<string[]> {
  // Loaded late, so that importing the SDK does not pay for an MCP client.
  const { Client } = await import('@modelcontextprotocol/sdk/client/index.js');
  const { StreamableHTTPClientTransport } = await import('@modelcontextprotocol/sdk/client/streamableHttp.js');
  const transport = new StreamableHTTPClientTransport(probe.resolve(path), {
    requestInit: { headers: probe.authorization },
    fetch: (url, init) => fetch(url, { ...init, redirect: 'manual' }),
  });
  const client = new Client({ name: 'stagecue-site-check', version: '1.0' });
  const limits = { timeout: probe.timeoutMs };
  const names: string[] = [];
  try {
    await client.connect(transport, limits);
    let cursor: string | undefined;
    for (let page = 0; page < MAX_PAGES; page++) {
      const { tools, nextCursor } = await client.listTools({ cursor }, limits);
      names.push(...tools.map(({ name }) => name));
      cursor = nextCursor;
      if (!cursor) return names;
    }
    throw new Error(`tools/list has more than ${MAX_PAGES} pages`);
  } finally {
    await client.close();
  }
}

export async function mcp({ probe, card }: Subject): Promise<string> {
  if (!card.mcpPath) throw new Skipped('the card lists no MCP interface');
  const listed = await listTools(probe, card.mcpPath);
  const hidden = listed.filter((name) => !card.tools.includes(name));
  expect(hidden.length === 0, `the card lacks ${hidden.join(', ')}`);
  const unlisted = card.tools.filter((name) => !listed.includes(name));
  if (unlisted.length > 0) throw new Warning(`tools/list lacks ${unlisted.join(', ')}`);
  return 'tools/list agrees with the card';
}
