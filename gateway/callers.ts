// Who may use an env's open routes: its sites, its tools and its card.

import type { IncomingMessage } from 'node:http';
import type { Env } from '../api/env.ts';
import { Denied } from '../envs/access.ts';
import { Refusal } from '../lib/issues.ts';
import { isExecutorRole } from '../triggers/config.ts';
import { shorten } from '../triggers/labels.ts';
import type { GatewayContext } from './context.ts';

const hasSecret = ({ access }: GatewayContext, env: Env, request: IncomingMessage): boolean =>
  access.hasToken(request) || access.hasRoleKey(request, env);

const forbidden = (message: string): Denied => new Denied(message, { status: 403 });

/** A rollout's id is a secret too. */
export function requireKnownHost(gateway: GatewayContext, env: Env, request: IncomingMessage): void {
  const { host = '' } = request.headers;
  if (env.setup.rollout || gateway.addresses.isKnownHost(host) || hasSecret(gateway, env, request)) return;
  throw forbidden(
    `this gateway does not answer to the host '${shorten(host, 200)}'; start it with --allow-host <name>`,
  );
}

/** A page can post to any origin, and a tool would run though the page could not read its answer. */
export function requireOwnOrigin(gateway: GatewayContext, env: Env, request: IncomingMessage): void {
  const { origin, host, 'x-forwarded-host': forwarded } = request.headers;
  if (origin === undefined || gateway.addresses.isAllowedOrigin(origin) || hasSecret(gateway, env, request)) return;
  if ([host, forwarded].includes(URL.parse(origin)?.host ?? 'no origin')) return;
  throw forbidden(
    `a page at ${shorten(origin, 200)} may not call tools here; start the gateway with --allow-host <name>`,
  );
}

/** A rollout's agent could play the parent beforehand, or leave notes there for the others. */
export function requireOpen(gateway: GatewayContext, env: Env, request: IncomingMessage, pass?: string): void {
  if (env.setup.open || !gateway.envs.hasRollouts(env)) return;
  if (hasSecret(gateway, env, request) || gateway.access.isPass(pass, env)) return;
  throw forbidden(
    `env '${env.id}' has rollouts, so it takes the control token. Use a rollout's address, delete the rollouts, or set 'open: true'`,
  );
}

/** Call in the turn in which the call is tracked, so that a settle either waits for it or it is refused. Executors go on. */
export function requireUnfinished({ live }: Env, role: string): void {
  if (live.endedBy && !isExecutorRole(live.config, role))
    throw new Refusal('this rollout has finished', { status: 410 });
}
