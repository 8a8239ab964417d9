import { z } from 'zod';
import { document } from '../../lib/issues.ts';
import { httpUrl, name, seconds } from '../../triggers/schema/fields.ts';

const KINDS = ['http', 'a2a', 'command'] as const;
const ONE_KIND = 'must have exactly one of http, a2a and command';
const DAY_SECONDS = 86_400;

export const AGENT_DEFAULTS = {
  timeoutSeconds: 900,
  retrySeconds: 600,
  maxTaskChars: 80_000,
  maxOutputBytes: 262_144,
} as const;

const headers = z.record(
  z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'must be a header name'),
  z.string().regex(/^[\t\x20-\x7e]*$/, 'must be printable ASCII'),
);

export const agentSchema = document(
  {
    http: httpUrl.optional().describe('Is posted {runId, automationId, task}; the response is the result.'),
    a2a: httpUrl
      .refine((url) => !/^\w+:\/\/[^/]*@/.test(url), 'must hold no password; use headers')
      .optional()
      .describe("An A2A agent's base address, or that of its card."),
    command: z
      .array(z.string(), 'must be a list of a program and its arguments, such as [claude, -p]')
      .refine(([program]) => Boolean(program), 'must name a program')
      .optional()
      .describe('Gets the task on standard input; standard output is the result.'),
    headers: headers.optional().describe('Sent to an http or a2a agent.'),
    cwd: z.string().optional().describe("A command's working folder."),
    env: z.record(z.string(), z.string()).optional().describe('Variables set for a command.'),
    passEnv: z.array(z.string()).optional().describe("Names of the worker's variables that a command may see."),
    sandbox: z.boolean().optional().describe("false runs a command that you trust with all of the worker's rights."),
    timeoutSeconds: seconds.max(DAY_SECONDS).optional(),
    retrySeconds: z.number().min(0).max(DAY_SECONDS).optional().describe('How long an unreachable agent is tried.'),
    maxTaskChars: z.int().min(1000).optional(),
    maxOutputBytes: z.int().min(1).max(4_194_304).optional(),
  },
  {},
  ONE_KIND,
).refine((agent) => KINDS.filter((kind) => agent[kind] !== undefined).length === 1, ONE_KIND);

/** The config file's `agents` key. */
export const agentsSchema = z.record(name(), agentSchema);

export type AgentConfig = z.output<typeof agentSchema>;
export type Agents = z.output<typeof agentsSchema>;
