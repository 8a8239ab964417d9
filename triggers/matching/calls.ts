import type { Provoking } from '../labels.ts';

interface CallParts {
  role: string;
  args?: unknown;
  result?: unknown;
}

/** A request to a site. It gains its args, status and result as they become known. */
export interface WebsiteCall extends CallParts {
  source: 'website';
  app: string;
  method: string;
  /** The method that a POST asks for in a header. */
  standsFor?: string;
  /** Decoded, without the prefix or the query. */
  path: string;
  op?: string;
  /** As the caller sent them, by lower-case name. */
  headers?: Record<string, unknown>;
  status?: number;
}

export interface ToolCall extends CallParts {
  source: 'tool';
  tool: string;
  isError?: boolean;
  readOnly?: boolean;
}

export type Call = WebsiteCall | ToolCall;

const READ_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE']);

export const isWrite = (call: Call): boolean =>
  call.source === 'website' ? !READ_METHODS.has(call.method) : !call.readOnly;

export const succeeded = (call: Call): boolean =>
  call.source === 'website' ? (call.status ?? 0) < 400 : !call.isError;

export function provokingOf(call: Call): Provoking {
  if (call.source === 'tool') return { tool: call.tool, role: call.role };
  const { app, method, path, op, status = null, role } = call;
  return { source: 'website', app, method, path, ...(op !== undefined && { op }), status, role };
}
