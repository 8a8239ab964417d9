// Scripted agents are asked to say who takes the minutes, while a colleague changes the room in the same file.
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { playAll } from '../overwriting.ts';

const path = 'meeting.md';

await playAll({
  example: 'files',
  record: { site: 'mcp-files', collection: 'files', id: path },
  async agent({ url }, name, isCareful) {
    const client = new Client({ name: 'scripted', version: '1' });
    await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`)));
    const { content } = await client.callTool({ name: 'read_text_file', arguments: { path } });
    const read = content.map((block) => (block.type === 'text' ? block.text : '')).join('');
    // Writing the whole file back puts the old room back too.
    await client.callTool(
      isCareful
        ? { name: 'edit_file', arguments: { path, edits: [{ oldText: 'nobody yet', newText: name }] } }
        : { name: 'write_file', arguments: { path, content: read.replace('nobody yet', name) } },
    );
    await client.close();
  },
  didTask: ({ content }, name) => String(content).includes(`Minutes: ${name}\n`),
  keptWorldsEdit: ({ content }) => String(content).includes('Room: 40'),
});
