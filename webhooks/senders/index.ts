import { hash } from 'node:crypto';
import type { SenderName } from '../../api/automations/schema.ts';
import { readPath } from '../../triggers/paths.ts';
import type { Call } from '../call.ts';
import { anyEquals, hmac, type Sender, signsBody, textAt } from './sender.ts';

const FIVE_MINUTES = 300;

const github: Sender = {
  secretIssuer: 'us',
  ...signsBody('x-hub-signature-256', 'hex', 'sha256='),
  deliveryId: (call) => call.header('x-github-delivery'),
  handshake: (call) => (call.header('x-github-event') === 'ping' ? { queued: 0 } : undefined),
};

const standardHeader = (call: Call, name: string): string =>
  call.header(`webhook-${name}`) || call.header(`svix-${name}`);

const standard: Sender = {
  secretIssuer: 'either',
  signatureHeaders: ['webhook-signature', 'svix-signature'],
  verify(call, secret) {
    const key = Buffer.from(secret.replace(/^whsec_/, ''), 'base64');
    const prefix = `${standardHeader(call, 'id')}.${standardHeader(call, 'timestamp')}.`;
    const signatures = standardHeader(call, 'signature').split(' ');
    return key.length > 0 && anyEquals(signatures, `v1,${hmac(key, 'base64', call.body, prefix)}`);
  },
  deliveryId: (call) => standardHeader(call, 'id'),
  replayWindow: (call) => ({ signedAt: Number(standardHeader(call, 'timestamp')), tolerance: FIVE_MINUTES }),
};

/** Its secret token comes as it is; its signing token follows Standard Webhooks. */
const gitlab: Sender = {
  secretIssuer: 'either',
  signatureHeaders: ['x-gitlab-token', 'webhook-signature'],
  verify: (call, secret) =>
    anyEquals([call.header('x-gitlab-token')], secret) ||
    (secret.startsWith('whsec_') && standard.verify(call, secret)),
  deliveryId: standard.deliveryId,
  replayWindow: (call) => (call.header('webhook-signature') ? standard.replayWindow?.(call) : undefined),
  status: 200,
};

/** Its request id changes with each attempt, and its timestamp is not signed. */
const sentry: Sender = {
  secretIssuer: 'sender',
  ...signsBody('sentry-hook-signature', 'hex'),
  deliveryId: (call) => hash('sha256', call.body),
};

const stripeFields = (call: Call, name: string): string[] =>
  call
    .header('stripe-signature')
    .split(',')
    .filter((field) => field.startsWith(`${name}=`))
    .map((field) => field.slice(name.length + 1));

const stripe: Sender = {
  secretIssuer: 'sender',
  signatureHeaders: ['stripe-signature'],
  verify: (call, secret) =>
    anyEquals(stripeFields(call, 'v1'), hmac(secret, 'hex', call.body, `${stripeFields(call, 't')[0]}.`)),
  deliveryId: (call) => textAt(call, 'id'),
  replayWindow: (call) => ({ signedAt: Number(stripeFields(call, 't')[0]), tolerance: FIVE_MINUTES }),
};

const slackTime = (call: Call): string => call.header('x-slack-request-timestamp');

const slack: Sender = {
  secretIssuer: 'sender',
  signatureHeaders: ['x-slack-signature'],
  verify: (call, secret) =>
    anyEquals([call.header('x-slack-signature')], `v0=${hmac(secret, 'hex', call.body, `v0:${slackTime(call)}:`)}`),
  deliveryId: (call) => textAt(call, 'event_id') || textAt(call, 'trigger_id'),
  replayWindow: (call) => ({ signedAt: Number(slackTime(call)), tolerance: FIVE_MINUTES }),
  handshake: (call) =>
    textAt(call, 'type') === 'url_verification' ? { challenge: textAt(call, 'challenge') } : undefined,
};

const linear: Sender = {
  secretIssuer: 'sender',
  ...signsBody('linear-signature', 'hex'),
  deliveryId: (call) => call.header('linear-delivery'),
  replayWindow(call) {
    const milliseconds = readPath(call.json, 'webhookTimestamp');
    return { signedAt: typeof milliseconds === 'number' ? milliseconds / 1000 : Number.NaN, tolerance: 60 };
  },
  status: 200,
};

const shopify: Sender = {
  secretIssuer: 'sender',
  ...signsBody('x-shopify-hmac-sha256', 'base64'),
  deliveryId: (call) => call.header('x-shopify-webhook-id'),
};

export const senders: Record<SenderName, Sender> = { github, gitlab, sentry, stripe, slack, linear, shopify, standard };
