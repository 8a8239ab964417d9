import type { IncomingMessage, ServerResponse } from 'node:http';
import type Koa from 'koa';
import type { Env } from '../../api/env.ts';
import type { SiteAddress } from '../../envs/addresses.ts';
import type { BodyMemory, Unread } from '../../lib/memory.ts';
import type { Destination } from '../../lib/proxy.ts';
import type { WebsiteCall } from '../../triggers/matching/calls.ts';
import type { Watcher } from '../../triggers/matching/matcher.ts';
import type { Recorded } from '../../triggers/recorded.ts';
import type { Intercept } from '../../triggers/schema/trigger.ts';
import type { Detected, Watch } from '../barrier/watch.ts';
import type { OpenCall } from '../cache/open-calls.ts';
import type { ArgsReader } from './bodies.ts';
import type { Mount } from './headers.ts';

/** What is known of a request to a site. Each stage adds to it. */
export interface Visit {
  // From admit.
  env: Env;
  address: SiteAddress;
  request: IncomingMessage;
  response: ServerResponse;
  open: OpenCall;
  call: WebsiteCall;
  mount: Mount;
  /** Absent if the site could not be reached for its card; the request must then not be forwarded. */
  destination?: Destination;
  /** The operator's calls under /svc/ are no part of a run. */
  isAgents: boolean;
  /** Its habits are known: a path has one spelling, and an error or a reset undoes a write. */
  isSdkSite: boolean;
  /** A write that its site would finish even after a reset. */
  isUnfenced?: boolean;
  /** Triggers on another spelling of its path. */
  lookalikes?: Watcher[];
  /** When it began, if it goes in the trajectory. */
  recordedAt?: number;
  /** Where it may change data that other envs have too. */
  sharedAddress?: string;
  /** Ours, to go out with the answer. */
  cookie?: string;
  /** Set if triggers may care about it. */
  watched?: { watch: Watch; args: ArgsReader; memory: BodyMemory };

  /** Set if the env keeps bodies. */
  recording?: Recorded & { memory: BodyMemory };

  // From before the call.
  body?: Buffer;
  intercept?: Intercept;
  /** Its line in the trajectory then waits for the rewrite stage, so that it holds what the agent saw. */
  mayRewrite?: boolean;

  // From forward.
  answer?: IncomingMessage;
  failure?: 'not-sent' | 'unknown';

  // From after the call.
  answerBody?: Buffer | Unread;
  detected?: Detected;
  stored?: Promise<unknown>;
  /** For a write whose answer streams: what is left to do when that has ended. */
  whenWritten?(): Promise<unknown>;

  // From rewrite.
  /** By lower-case name, in place of the site's. One with no value is left out. */
  ownHeaders?: Record<string, string | undefined>;
}

export type Stage = Koa.Middleware<{ envId: string; address: SiteAddress; visit: Visit }>;
