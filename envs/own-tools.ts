// The tools that the gateway answers itself.
import type { Env } from '../api/env.ts';
import { pythonJson } from '../lib/python.ts';
import { virtualTime } from '../triggers/time/clock.ts';
import { offsetsIn } from '../triggers/time/hours.ts';
import { formatInstant, type Micros, SECOND } from '../triggers/time/instants.ts';
import { toolError } from '../upstreams/mcp-tools.ts';
import type { Tool, ToolResult } from '../upstreams/world.ts';
import type { Addresses } from './addresses.ts';

export interface OwnTool {
  tool: Tool;
  isOffered(env: Env): boolean;
  run(env: Env, args: Record<string, unknown>, addresses: Addresses): ToolResult;
}

export const GET_TIME = 'get_time';

const toolAnswer = (value: unknown): ToolResult => ({
  content: [{ type: 'text', text: pythonJson(value) }],
  isError: false,
});

function localTime(instant: Micros, zone: string): string {
  const offset = offsetsIn(zone)(instant);
  const span = formatInstant(Math.abs(offset)).slice(11, 16);
  return formatInstant(instant + offset).replace('Z', `${offset < 0 ? '-' : '+'}${span}`);
}

const getTime: OwnTool = {
  tool: {
    name: GET_TIME,
    description:
      "What time it is in this environment, in UTC. Your own clock and your idea of today's date are wrong here, " +
      'so work out every date from this answer, and ask again before you write one. Give time_zone to get local_time too.',
    inputSchema: {
      type: 'object',
      properties: { time_zone: { type: 'string', description: 'An IANA name, such as Europe/Oslo' } },
      additionalProperties: false,
    },
    annotations: { readOnlyHint: true },
  },
  isOffered: ({ live }) => live.clock !== null,
  run({ live: { clock } }, { time_zone }) {
    if (!clock) return toolError('the clock is not set');
    const now = Math.floor(virtualTime(clock, Date.now()) / SECOND) * SECOND;
    const current_time = formatInstant(now);
    if (time_zone === undefined || time_zone === null) return toolAnswer({ current_time });
    try {
      return toolAnswer({ current_time, time_zone, local_time: localTime(now, String(time_zone)) });
    } catch {
      return toolError(`unknown time zone ${JSON.stringify(time_zone)}: give an IANA name, such as Europe/Oslo`);
    }
  },
};

const listWebsites: OwnTool = {
  tool: {
    name: 'list_website_urls',
    description: "The addresses of this environment's websites.",
    inputSchema: { type: 'object', properties: {} },
    annotations: { readOnlyHint: true },
  },
  isOffered: ({ setup }) => Object.values(setup.websites).some(({ hidden }) => !hidden),
  run: (env, _, addresses) => toolAnswer(Object.values(addresses.siteUrls(env).sites)),
};

const OWN_TOOLS = [getTime, listWebsites];

export const OWN_TOOL_NAMES: string[] = OWN_TOOLS.map(({ tool }) => tool.name);

export const ownTools = (env: Env): OwnTool[] => OWN_TOOLS.filter(({ isOffered }) => isOffered(env));
