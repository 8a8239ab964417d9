import { z } from 'zod';
import { agentsSchema } from '../../api/automations/agents.ts';
import { receiversSchema } from '../../api/automations/receivers.ts';
import { automationsSchema } from '../../api/automations/schema.ts';
import { envFields, serverFields, slug, takesAllFromWebsite, websiteFields } from '../../api/env-document.ts';
import { document } from '../../lib/issues.ts';
import { tasksSchema } from '../../tasks/schema.ts';
import { nullsDropped } from '../../triggers/schema/trigger.ts';
import { checkPrograms, fromPasted, pastedFields, programFields } from './programs.ts';

const hostedFields = {
  url: websiteFields.url.optional().describe('Where it listens. With a command and no url, it gets a free port.'),
  ...programFields,
};

const website = document({ ...websiteFields, ...hostedFields })
  .refine(({ url, command, perRollout }) => url ?? command ?? perRollout, 'must have a url or a command')
  .superRefine(checkPrograms);

const server = document(
  { ...hostedFields, ...serverFields, ...pastedFields },
  { serverUrl: 'is called url here', cwd: 'is not taken. A command runs in this folder, or in perRollout.copy' },
)
  .refine(
    ({ url, command, website, perRollout }) => url ?? command ?? website ?? perRollout,
    'must have a url, a command or a website',
  )
  .check(takesAllFromWebsite)
  .transform(fromPasted)
  .superRefine(checkPrograms);

export const configSchema = nullsDropped(
  document(
    {
      $schema: z.string().optional(),
      ...envFields,
      websites: z.record(slug, website).optional().describe('Served at /website/<name>/.'),
      servers: z.record(slug, server).optional().describe('MCP servers, whose tools are offered at /mcp.'),
      tasks: tasksSchema.optional().describe('What agents are asked to do, and how they are graded.'),
      agents: agentsSchema.optional().describe('Who runs the tasks of automations.'),
      automations: automationsSchema.optional().describe('Agent runs that a webhook or a schedule starts.'),
      receivers: receiversSchema.optional().describe("Where automations may post their runs' results."),
    },
    { mcpServers: 'is called servers here; write `servers` in its place, and keep the entries as they are' },
  ),
);

export type Settings = z.output<typeof configSchema>;
export type UpstreamSettings = z.output<typeof website> & z.output<typeof server>;
