import type { ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import type { Capabilities } from '../../store/envs/remembered.ts';
import type { Requester } from '../../upstreams/world.ts';
import type { OpenCall } from '../cache/open-calls.ts';
import type { ServedEnv } from '../cache/served-env.ts';
import type { GatewayContext } from '../context.ts';

/** One HTTP request to /mcp, and who sent it. */
export interface Visit {
  gateway: GatewayContext;
  served: ServedEnv;
  open: OpenCall;
  role: string;
  session?: string;
  /** What its client can be asked. */
  capabilities: Capabilities;
  /** Its client takes a stream of events for an answer. */
  takesEvents: boolean;
}

/** Whoever waits for a call's answer. */
export interface Recipient {
  hasLeft(): boolean;
  /** Rejects unless the answer leaves whole. */
  served(): Promise<void>;
}

export const recipientOf = (response: ServerResponse): Recipient => ({
  hasLeft: () => response.destroyed,
  served: () => finished(response),
});

/** The client's end of one MCP request, whichever revision it speaks. */
export interface ClientCall {
  requester: Requester;
  /** Aborts when the client cancels the request. */
  cancelled: AbortSignal;
  /** Cuts the connection in place of answering. */
  drop(): void;
  /** Set if the answer may go to a later request than the one that began the call. */
  recipient?: Recipient;
}
