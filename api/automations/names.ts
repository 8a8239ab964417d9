// For the console and the commands too, which must not load the schemas.
export const SENDER_NAMES = {
  github: 'GitHub',
  gitlab: 'GitLab',
  sentry: 'Sentry',
  stripe: 'Stripe',
  slack: 'Slack',
  linear: 'Linear',
  shopify: 'Shopify',
  standard: 'Standard Webhooks',
} as const;

/** Who makes the secret. A sender that makes its own takes none of ours. */
export const SECRET_ISSUERS: Record<keyof typeof SENDER_NAMES, 'us' | 'sender' | 'either'> = {
  github: 'us',
  gitlab: 'either',
  sentry: 'sender',
  stripe: 'sender',
  slack: 'sender',
  linear: 'sender',
  shopify: 'sender',
  standard: 'either',
};

export const RUN_ENDS = ['succeeded', 'failed', 'cancelled'] as const;
export const RUN_STATUSES = ['queued', 'starting', 'running', ...RUN_ENDS] as const;

export const DEFAULT_LIMITS = { concurrency: 4, perHour: 100, backlog: 10_000 } as const;
export const DEFAULT_KEEP_DAYS = 90;
