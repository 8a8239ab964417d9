import { setTimeout as sleep } from 'node:timers/promises';
import { AgentCard, ListTasksRequest, type Part, SendMessageRequest, type Task, TaskState } from '@a2a-js/sdk';
import {
  type Client,
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from '@a2a-js/sdk/client';
import { Agent as Dispatcher, type RequestInit, fetch as undiciFetch } from 'undici';
import type { AgentFile } from '../../store/automations/files.ts';
import { shorten } from '../../triggers/labels.ts';
import { jsonOrText, readPath } from '../../triggers/paths.ts';
import { AgentError, statusError, toAgentError } from './errors.ts';

export interface A2aMessage {
  messageId: string;
  /** An agent may refuse one that it did not issue. */
  contextId?: string;
  text: string;
  /** A second part, after the text. */
  directions?: string;
  metadata?: object;
}

/** A task that waits for input has ended too, since nobody is there to give it. */
export interface A2aReply {
  state: 'completed' | 'failed' | 'canceled' | 'rejected' | 'input-required' | 'auth-required';
  text: string;
  /** Absent if there are none. */
  files?: AgentFile[];
}

export type A2aSent = { taskId: string } | { reply: A2aReply };

type HeaderValues = Record<string, string>;

const MAX_RESPONSE_BYTES = 16 * 1024 * 1024;
const CALL_TIMEOUT_MS = 10_000;
const FIRST_POLL_MS = 10;
const SLOWEST_POLL_MS = 2000;
const MAX_NAME_CHARS = 255;
const TASKS_PER_PAGE = 20;
const MAX_PAGES = 50;
const legacyCompat = { enabled: true };
/** An agent that answers with a message holds the request. Each call has a signal, in place of the default 300 s. */
const dispatcher = new Dispatcher({ headersTimeout: 0, bodyTimeout: 0 });

const ENDED: Partial<Record<TaskState, A2aReply['state']>> = {
  [TaskState.TASK_STATE_COMPLETED]: 'completed',
  [TaskState.TASK_STATE_FAILED]: 'failed',
  [TaskState.TASK_STATE_CANCELED]: 'canceled',
  [TaskState.TASK_STATE_REJECTED]: 'rejected',
  [TaskState.TASK_STATE_INPUT_REQUIRED]: 'input-required',
  [TaskState.TASK_STATE_AUTH_REQUIRED]: 'auth-required',
};

/** JSON-RPC and A2A codes for a request that was turned down, as opposed to one that broke midway. */
const REFUSALS = new Set([-32700, -32600, -32601, -32602, -32001, -32004, -32005, -32009]);

/** `url` is the agent's base address, or that of its card. */
export async function connectByCard(url: string, headers: HeaderValues = {}): Promise<A2aAgent> {
  const base = new URL(url);
  const isCard = base.pathname.endsWith('.json');
  if (!isCard && !base.pathname.endsWith('/')) base.pathname += '/';
  try {
    return new A2aAgent(
      await clientFactory(headers).createFromUrl(base.href, isCard ? '' : '.well-known/agent-card.json'),
    );
  } catch (error) {
    const { message, delivery } = toAgentError(error);
    throw new AgentError(`could not use the agent's card: ${message}`, delivery === 'refused' ? delivery : 'not-sent');
  }
}

/** For an agent with no card that speaks JSON-RPC 0.3 at `endpoint`. Makes no request. */
export async function connectToEndpoint(endpoint: string): Promise<A2aAgent> {
  const supportedInterfaces = [{ url: endpoint, protocolBinding: 'JSONRPC', protocolVersion: '0.3' }];
  return new A2aAgent(await clientFactory({}).createFromAgentCard(AgentCard.fromJSON({ supportedInterfaces })));
}

function clientFactory(headers: HeaderValues): ClientFactory {
  const options = { fetchImpl: boundedFetch(headers), legacyCompat };
  return new ClientFactory({
    transports: [new JsonRpcTransportFactory(options), new RestTransportFactory(options)],
    cardResolver: new DefaultAgentCardResolver(options),
    clientConfig: { polling: true },
  });
}

function boundedFetch(headers: HeaderValues): typeof fetch {
  return async (url, init = {}) => {
    const response = await undiciFetch(url as string | URL, {
      ...(init as RequestInit),
      dispatcher,
      headers: { ...headers, ...(init.headers as HeaderValues) },
      signal: init.signal ?? AbortSignal.timeout(CALL_TIMEOUT_MS),
      // After a redirect, a refused connection would no longer prove that nothing was sent.
      redirect: init.method === 'POST' ? 'manual' : 'follow',
    });
    let bytes = 0;
    const bound = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, stream) {
        bytes += chunk.length;
        if (bytes > MAX_RESPONSE_BYTES) throw new AgentError("the agent's answer is over 16 MiB", 'refused');
        stream.enqueue(chunk);
      },
    });
    const bounded = new Response(response.body?.pipeThrough(bound), response);
    if (response.ok) return bounded;
    const said = await bounded.text().catch(() => '');
    const words = readPath(jsonOrText(said), 'error.message');
    throw statusError(response.status, response.headers.has('retry-after'), typeof words === 'string' ? words : said);
  };
}

/** Calls fail with an `AgentError`, whose `delivery` says whether the message may have arrived. */
export class A2aAgent {
  constructor(private readonly client: Client) {}

  async send({ messageId, contextId, text, directions, metadata }: A2aMessage, signal: AbortSignal): Promise<A2aSent> {
    const parts = directions ? [{ text }, { text: directions }] : [{ text }];
    const request = SendMessageRequest.fromJSON({
      message: { messageId, contextId, role: 'ROLE_USER', parts, metadata },
      configuration: { returnImmediately: true, historyLength: 0 },
    });
    const answer = await this.client.sendMessage(request, { signal }).catch((error) => Promise.reject(classify(error)));
    if ('messageId' in answer)
      return { reply: { state: 'completed', text: textOf(answer.parts), ...filesIn(answer.parts) } };
    const reply = replyOf(answer);
    return reply ? { reply } : { taskId: answer.id };
  }

  /** Polls through outages until the task ends, or the agent no longer knows it. Rejects when `signal` aborts. */
  async follow(id: string, signal: AbortSignal): Promise<A2aReply> {
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.5, SLOWEST_POLL_MS)) {
      await sleep(pause, undefined, { signal });
      try {
        const task = await untilAborted(this.client.getTask({ tenant: '', id, historyLength: 0 }), signal);
        const reply = replyOf(task);
        if (reply) return reply;
      } catch (error) {
        const { delivery, message, words } = classify(error);
        if (delivery === 'refused') throw new AgentError(`could not follow the task: ${message}`, 'unknown', words);
      }
    }
  }

  /** Finds the task of a message whose answer was lost, among the newest. Only A2A 1.0 can list tasks. */
  async find(messageId: string): Promise<string | undefined> {
    // Earlier versions sent the message's id as its context too.
    const isOurs = ({ contextId, history }: Task): boolean =>
      contextId === messageId || history.some((message) => message.messageId === messageId);
    let pageToken = '';
    for (let pages = 0; pages < MAX_PAGES; pages++) {
      const request = ListTasksRequest.fromJSON({ pageToken, pageSize: TASKS_PER_PAGE, historyLength: 100 });
      const page = await this.client.listTasks(request).catch(() => undefined);
      const found = page?.tasks.find(isOurs);
      if (found || !page?.nextPageToken) return found?.id;
      pageToken = page.nextPageToken;
    }
    return undefined;
  }

  /** Asks the agent to stop. It may not. */
  async cancel(id: string): Promise<void> {
    await this.client.cancelTask({ tenant: '', id, metadata: undefined }).catch(() => {});
  }
}

/** Reads carry their own timeout, and are harmless to leave behind. */
function untilAborted<T>(read: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener('abort', abort);
    read.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

function classify(error: unknown): AgentError {
  const { envelopeCode, name, message: words } = error as Error & { envelopeCode?: number };
  if (envelopeCode === undefined) return toAgentError(error);
  const message = `the agent answered with error ${envelopeCode} (${name})`;
  return new AgentError(message, REFUSALS.has(envelopeCode) ? 'refused' : 'unknown', words);
}

function replyOf({ status, artifacts }: Task): A2aReply | undefined {
  const state = status && ENDED[status.state];
  if (!state) return undefined;
  const made = textOf(artifacts.flatMap(({ parts }) => parts));
  const said = textOf(status.message?.parts ?? []);
  const named = artifacts.flatMap(({ name, parts }) =>
    parts.map((part) => ({ ...part, filename: part.filename || name })),
  );
  const files = filesIn([...named, ...(status.message?.parts ?? [])]);
  return { state, text: state === 'completed' ? made || said : said || made, ...files };
}

function filesIn(parts: Part[]): Pick<A2aReply, 'files'> {
  const files = parts.flatMap(({ content, filename, mediaType }) =>
    content?.$case === 'raw'
      ? {
          name: shorten(filename || 'file', MAX_NAME_CHARS),
          mediaType: shorten(mediaType || 'application/octet-stream', MAX_NAME_CHARS),
          content: Buffer.from(content.value),
        }
      : [],
  );
  return files.length > 0 ? { files } : {};
}

function textOf(parts: Part[]): string {
  return parts
    .flatMap(({ content }) => {
      if (content?.$case === 'data') return JSON.stringify(content.value);
      return content?.$case === 'text' || content?.$case === 'url' ? content.value : [];
    })
    .join('\n');
}
