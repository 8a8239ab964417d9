// An MCP server that costs next to nothing, so that the gateways in front of it are what is measured.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

const tools = ['ping', 'go', 'act', 'check'].map((name) => ({ name, inputSchema: { type: 'object', properties: {} } }));

const results: Record<string, (params: any) => object> = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: 'instant', version: '1' },
  }),
  'tools/list': () => ({ tools }),
  'tools/call': () => ({ content: [{ type: 'text', text: 'all-done' }] }),
};

createServer({ keepAliveTimeout: 600_000 }, async (request, response) => {
  if (request.method !== 'POST') return response.writeHead(request.url === '/mcp' ? 405 : 404).end();
  const { id, method, params }: any = await json(request).catch(() => ({}));
  if (id === undefined) return response.writeHead(202).end();
  response.setHeader('content-type', 'application/json');
  response.end(JSON.stringify({ jsonrpc: '2.0', id, result: results[method]?.(params) ?? {} }));
}).listen(Number(process.env.PORT), '127.0.0.1');
