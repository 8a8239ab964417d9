import type { IncomingMessage } from 'node:http';
import type { Deployment } from '../config.ts';
import { Forbidden } from '../errors.ts';
import { matchesSecret } from './secrets.ts';

export const DEFAULT_ROLE = 'default';

/** Which of the site's secrets a request has shown. */
export interface Credentials {
  roleKey: boolean;
  controlToken: boolean;
}

function removeHeader({ headers, rawHeaders }: IncomingMessage, name: string): void {
  delete headers[name];
  for (let at = 0; at < rawHeaders.length; at += 2) if (rawHeaders[at]?.toLowerCase() === name) rawHeaders[at + 1] = '';
}

/** Also takes the secrets out of the request, since a handler or mounted app that echoes headers would give them away. */
export function takeCredentials(request: IncomingMessage, deployment: Deployment): Credentials {
  const { authorization = '', 'agentenv-role-key': key } = request.headers;
  const controlToken = matchesSecret(/^Bearer +(.+)$/i.exec(authorization)?.[1], deployment.controlToken);
  if (controlToken) removeHeader(request, 'authorization');
  if (key !== undefined) removeHeader(request, 'agentenv-role-key');
  return { controlToken, roleKey: matchesSecret(key as string | undefined, deployment.roleKey) };
}

export const trustedRole = (claimed: string | undefined, { roleKey }: Credentials): string =>
  claimed && roleKey ? claimed : DEFAULT_ROLE;

/** What a call may say, as `AgentEnv-<claim>` or in `_meta`, about whose data it works in and who makes it. */
export const CLAIMS = ['rollout', 'env', 'actor'];

/** Refuses a claim that can't be believed. Ignoring it would send the call to the main store. */
export function checkClaim(claim: string, shown: Credentials, { roleKey }: Deployment): void {
  if (!roleKey || shown.roleKey || shown.controlToken) return;
  throw new Forbidden(`${claim} needs the site's role key in AgentEnv-Role-Key, or its control token`, {
    code: 'role_key_required',
  });
}
