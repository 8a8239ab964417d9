import { hash } from 'node:crypto';
import type { AutomationTrigger, SenderName } from '../../api/automations/schema.ts';
import { standardKey, standardSignature } from '../../lib/standard-webhooks.ts';
import { readPath } from '../../triggers/paths.ts';
import type { Call } from '../call.ts';
import { anyEquals, hmac, type Sender, signsBody, textAt } from './sender.ts';

const FIVE_MINUTES = 300;
const MAX_EVENT_CHARS = 100;

const github: Sender = {
  ...signsBody('x-hub-signature-256', 'hex', 'sha256='),
  deliveryId: (call) => call.header('x-github-delivery'),
  handshake: (call) => (call.header('x-github-event') === 'ping' ? { answer: { queued: 0 } } : undefined),
  eventHeader: 'x-github-event',
  neverRetries: true,
};

const standardHeader = (call: Call, name: string): string =>
  call.header(`webhook-${name}`) || call.header(`svix-${name}`);

const standard: Sender = {
  signatureHeaders: ['webhook-signature', 'svix-signature'],
  verify: (call, secret) =>
    standardKey(secret).length > 0 &&
    anyEquals(
      standardHeader(call, 'signature').split(' '),
      standardSignature(secret, standardHeader(call, 'id'), standardHeader(call, 'timestamp'), call.body),
    ),
  deliveryId: (call) => standardHeader(call, 'id'),
  replayWindow: (call) => ({ signedAt: Number(standardHeader(call, 'timestamp')), tolerance: FIVE_MINUTES }),
};

/** Its secret token comes as it is; its signing token follows Standard Webhooks. */
const gitlab: Sender = {
  signatureHeaders: ['x-gitlab-token', 'webhook-signature'],
  verify: (call, secret) =>
    anyEquals([call.header('x-gitlab-token')], secret) ||
    (secret.startsWith('whsec_') && standard.verify(call, secret)),
  deliveryId: standard.deliveryId,
  replayWindow: (call) => (call.header('webhook-signature') ? standard.replayWindow?.(call) : undefined),
  status: 200,
  eventHeader: 'x-gitlab-event',
  neverRetries: true,
};

/** Its request id changes with each attempt, and its timestamp is not signed. */
const sentry: Sender = {
  ...signsBody('sentry-hook-signature', 'hex'),
  deliveryId: (call) => hash('sha256', call.body),
  eventHeader: 'sentry-hook-resource',
  neverRetries: true,
};

const stripeFields = (call: Call, name: string): string[] =>
  call
    .header('stripe-signature')
    .split(',')
    .filter((field) => field.startsWith(`${name}=`))
    .map((field) => field.slice(name.length + 1));

const stripe: Sender = {
  signatureHeaders: ['stripe-signature'],
  verify: (call, secret) =>
    anyEquals(stripeFields(call, 'v1'), hmac(secret, 'hex', call.body, `${stripeFields(call, 't')[0]}.`)),
  deliveryId: (call) => textAt(call, 'id'),
  replayWindow: (call) => ({ signedAt: Number(stripeFields(call, 't')[0]), tolerance: FIVE_MINUTES }),
};

const slackTime = (call: Call): string => call.header('x-slack-request-timestamp');

const slack: Sender = {
  signatureHeaders: ['x-slack-signature'],
  verify: (call, secret) =>
    anyEquals([call.header('x-slack-signature')], `v0=${hmac(secret, 'hex', call.body, `v0:${slackTime(call)}:`)}`),
  deliveryId: (call) => textAt(call, 'event_id') || textAt(call, 'trigger_id'),
  replayWindow: (call) => ({ signedAt: Number(slackTime(call)), tolerance: FIVE_MINUTES }),
  handshake(call) {
    const type = textAt(call, 'type');
    if (type === 'url_verification') return { answer: { challenge: textAt(call, 'challenge') } };
    // A menu asks for its options at each keystroke.
    if (type.endsWith('_suggestion')) return { answer: { options: [] } };
    if (type !== 'app_rate_limited') return undefined;
    return { answer: '', reason: 'rate-limited', detail: 'Slack is dropping events, since the app gets too many' };
  },
  isProbe: (call) => textAt(call, 'ssl_check') === '1',
  wantsSilence: (call) => !textAt(call, 'event_id'),
};

const linear: Sender = {
  ...signsBody('linear-signature', 'hex'),
  deliveryId: (call) => call.header('linear-delivery'),
  replayWindow(call) {
    const milliseconds = readPath(call.json, 'webhookTimestamp');
    return { signedAt: typeof milliseconds === 'number' ? milliseconds / 1000 : Number.NaN, tolerance: 60 };
  },
  status: 200,
  eventHeader: 'linear-event',
};

const shopify: Sender = {
  ...signsBody('x-shopify-hmac-sha256', 'base64'),
  deliveryId: (call) => call.header('x-shopify-webhook-id'),
  eventHeader: 'x-shopify-topic',
};

export const senders: Record<SenderName, Sender> = { github, gitlab, sentry, stripe, slack, linear, shopify, standard };

export function senderOf(trigger: AutomationTrigger): Sender | undefined {
  if (trigger.type === 'github') return github;
  return trigger.type === 'webhook' ? trigger.sender && senders[trigger.sender] : undefined;
}

const EVENT_HEADERS = Object.values(senders).flatMap(({ eventHeader }) => eventHeader ?? []);

/** From any sender's header, since one can also call with the secret in the address. */
export function eventNameOf(call: Call): string | undefined {
  const name = EVENT_HEADERS.map((header) => call.header(header)).find(Boolean);
  return name?.slice(0, MAX_EVENT_CHARS);
}
