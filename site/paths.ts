import { posix } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';

export const CARD_PATH = '/.well-known/agent-env.json';
export const RPC_PATH = '/agentenv';
export const MCP_PATH = '/mcp';
export const SESSION_PATH = '/api/session';
export const STATE_PATH = '/go';
export const WEBSITE_URI = 'urn:agentenv:website/v1';
export const CLOCK_URI = 'urn:agentenv:clock/v1';

const NEEDS_NORMALISING = /%|\/[/.]/;

/** True for every spelling of the paths that belong to the protocol. */
export function isReserved(path: string): boolean {
  const plain = NEEDS_NORMALISING.test(path) ? posix.normalize(percentDecode(path)) : path;
  return plain === RPC_PATH || plain.startsWith(`${RPC_PATH}/`) || plain === CARD_PATH || plain === `${CARD_PATH}/`;
}

export const toggleSlash = (path: string): string => (path.endsWith('/') ? path.slice(0, -1) : `${path}/`);
