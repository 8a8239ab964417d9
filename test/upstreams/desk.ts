// An MCP server on the SDK's version 2, which speaks whichever revision it is served in. Run as a program, it serves stdio.
import { once } from 'node:events';
import { inputRequired, McpServer, ResourceTemplate } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { z } from 'zod';

const text = (value) => ({ content: [{ type: 'text', text: String(value) }] });
const QUESTIONS = {
  who: inputRequired.elicit({ message: 'Who?', requestedSchema: z.object({ name: z.string() }) }),
  poem: inputRequired.createMessage({ messages: [{ role: 'user', content: text('Rhyme').content[0] }], maxTokens: 9 }),
};

/** `state` outlives the server, which the new revision makes for each request. `announce` is how that tells of changes. */
export function createDesk(state, announce?) {
  const capabilities = { logging: {}, resources: { subscribe: true } };
  const desk: any = new McpServer({ name: 'desk', version: '2' }, { capabilities, instructions: 'Be brief.' });
  const addLamp = () => desk.registerTool('lamp', {}, () => text('on'));
  if (state.hasLamp) addLamp();
  desk.registerTool('change', {}, async () => {
    state.hasLamp = true;
    addLamp();
    announce?.toolsChanged();
    await (announce
      ? announce.resourceUpdated('desk://note')
      : desk.server.sendResourceUpdated({ uri: 'desk://note' }));
    return text('changed');
  });
  const inputSchema = z.object({ room: z.string().meta({ 'x-mcp-header': 'Room' }) });
  desk.registerTool('count', { inputSchema, outputSchema: z.array(z.number()) }, ({ room }) => ({
    content: [],
    structuredContent: [room.length],
  }));
  desk.registerTool('sign', {}, async ({ mcpReq }) => {
    const { who, poem, again } = mcpReq.inputResponses ?? {};
    if (again) return text(`${mcpReq.requestState()} and ${again.content.name}`);
    if (!who) return inputRequired({ inputRequests: QUESTIONS });
    const requestState = `${who.content.name} ${poem.content.text.length}`;
    return inputRequired({ inputRequests: { again: QUESTIONS.who }, requestState });
  });
  desk.registerTool('wait', {}, async ({ mcpReq }) => {
    const cancelled = once(mcpReq.signal, 'abort');
    await mcpReq.log('debug', 'a detail');
    await mcpReq.log('error', 'a fault');
    const { progressToken } = mcpReq._meta;
    await mcpReq.notify({ method: 'notifications/progress', params: { progressToken, progress: 1 } });
    await cancelled;
    state.wasCancelled = true;
    return text('late');
  });
  desk.registerTool('was_cancelled', {}, () => text(state.wasCancelled));
  const page = (uri) => ({ contents: [{ uri: uri.href, text: `all of ${uri}` }] });
  desk.registerResource('note', 'desk://note', {}, page);
  desk.registerResource('drawer', new ResourceTemplate('desk://drawer/{n}', { list: undefined }), {}, page);
  desk.registerPrompt('greet', {}, () => ({ messages: [{ role: 'user', content: text('Hello').content[0] }] }));
  if (!announce)
    for (const method of ['resources/subscribe', 'resources/unsubscribe'])
      desk.server.setRequestHandler(method, () => ({}));
  return desk;
}

if (process.argv[1] === import.meta.filename) {
  const state = {};
  serveStdio(() => createDesk(state), { legacy: 'reject' });
}
