export const AUTOMATIONS_PATH = '/api/automations';
/** For senders that cannot set a header. */
export const WEBHOOK_TOKEN_QUERY = 'token';
export const IDEMPOTENCY_KEY_HEADER = 'Idempotency-Key';
export const MAX_WEBHOOK_BODY_BYTES = 65_536;
/** For a trigger that names a sender, and for an account's GitHub address. */
export const MAX_SIGNED_BODY_BYTES = 1_048_576;

export const automationPath = (id: string): string => `${AUTOMATIONS_PATH}/${encodeURIComponent(id)}`;

export const webhookPath = (id: string): string => `${automationPath(id)}/webhook`;

/** Where the webhook's own secret reads a run. */
export const webhookRunPath = (id: string, runId: string): string =>
  `${webhookPath(id)}/runs/${encodeURIComponent(runId)}`;

export const githubPath = (accountId: string): string =>
  `${AUTOMATIONS_PATH}/github/${encodeURIComponent(accountId)}/webhook`;

/** Keeps any path that `baseUrl` has, as behind a reverse proxy. */
export const urlAt = (baseUrl: string, path: string): string => baseUrl.replace(/\/+$/, '') + path;

/** A Location names no host, so that it is right on whichever port the call came to. */
export const locationAt = (baseUrl: string, path: string): string => urlAt(baseUrl, path).replace(/^\w+:\/\/[^/]*/, '');

/** With `secret`, the address carries it in its query. */
export function webhookUrl(baseUrl: string, id: string, secret?: string): string {
  const query = secret === undefined ? '' : `?${WEBHOOK_TOKEN_QUERY}=${encodeURIComponent(secret)}`;
  return urlAt(baseUrl, webhookPath(id)) + query;
}
