import { z } from 'zod';
import { agentsSchema } from '../../api/automations/agents.ts';
import { automationsSchema } from '../../api/automations/schema.ts';
import { envFields, serverFields, slug, takesAllFromWebsite, websiteFields } from '../../api/env-document.ts';
import { document } from '../../lib/issues.ts';
import { nullsDropped } from '../../triggers/schema/trigger.ts';

const COMMAND = 'must be a list of a program and its arguments, such as [node, site.js]';
const text = z.string('must be a string; put it in quotes');

const hostedFields = {
  url: websiteFields.url.optional().describe('Where it listens. With a command and no url, it gets a free port.'),
  command: z
    .array(text, COMMAND)
    .refine(([program]) => Boolean(program), COMMAND)
    .optional()
    .describe("`stagecue up` runs it in this file's folder, with PORT and HOST set."),
  env: z.record(z.string(), text).optional().describe('More variables for the command.'),
};

const envNeedsCommand = z.refine<{ env?: object; command?: object }>(({ env, command }) => !env || Boolean(command), {
  path: ['env'],
  message: 'requires a command',
});

const website = document({ ...websiteFields, ...hostedFields })
  .refine(({ url, command }) => url ?? command, 'must have a url or a command')
  .check(envNeedsCommand);

const server = document({
  ...serverFields,
  ...hostedFields,
})
  .refine(({ url, command, website }) => url ?? command ?? website, 'must have a url, a command or a website')
  .check(takesAllFromWebsite)
  .check(envNeedsCommand);

export const configSchema = nullsDropped(
  document({
    $schema: z.string().optional(),
    ...envFields,
    websites: z.record(slug, website).optional().describe('Served at /website/<name>/.'),
    servers: z.record(slug, server).optional().describe('MCP servers, whose tools are offered at /mcp.'),
    agents: agentsSchema.optional().describe('Who runs the tasks of automations.'),
    automations: automationsSchema.optional().describe('Agent runs that a webhook or a schedule starts.'),
  }),
);

export type Settings = z.output<typeof configSchema>;
export type UpstreamSettings = z.output<typeof website> & z.output<typeof server>;
