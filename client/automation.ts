import { setTimeout as sleep } from 'node:timers/promises';
import type { AutomationView, DeliveryView, RunView, Trial } from '../api/automations/views.ts';
import { isOutage, StagecueError } from './errors.ts';
import type { Answer, Body } from './routes.ts';
import type { CallOptions, KeyedOptions, Transport } from './transport.ts';

export interface WaitOptions extends CallOptions {
  /** Without it, there is no limit. */
  timeoutSeconds?: number;
}

export interface RunsOptions extends CallOptions {
  from?: number;
  status?: RunView['status'];
}

export const PAGE_SIZE = 200;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;
const SHORTEST_READ_MS = 2000;
const LONGEST_READ_MS = 60_000;

/** An automation, by id. Making one calls nothing. */
export class Automation {
  readonly id: string;
  readonly #transport: Transport;

  constructor(transport: Transport, id: string) {
    this.id = id;
    this.#transport = transport;
  }

  async get(options?: CallOptions): Promise<AutomationView> {
    return (await this.#transport.call('getAutomation', { ...options, id: this.id })).automation;
  }

  update(body: Body<'updateAutomation'>, options?: CallOptions): Promise<Answer<'updateAutomation'>> {
    return this.#transport.call('updateAutomation', { ...options, id: this.id, body });
  }

  async pause(options?: CallOptions): Promise<AutomationView> {
    return (await this.update({ paused: true }, options)).automation;
  }

  async resume(options?: CallOptions): Promise<AutomationView> {
    return (await this.update({ paused: false }, options)).automation;
  }

  rotateSecret(options?: CallOptions): Promise<Answer<'rotateWebhookSecret'>> {
    return this.#transport.call('rotateWebhookSecret', { ...options, id: this.id });
  }

  async delete(options?: CallOptions): Promise<void> {
    await this.#transport.call('deleteAutomation', { ...options, id: this.id });
  }

  /** Recent calls that made no run. */
  async deliveries(options?: CallOptions): Promise<DeliveryView[]> {
    return (await this.#transport.call('listDeliveries', { ...options, id: this.id })).deliveries;
  }

  /** What a call with this body and these headers would do. It needs no signature, and makes no run. */
  try(sample: Body<'tryAutomation'> = {}, options?: CallOptions): Promise<Trial> {
    return this.#transport.call('tryAutomation', { ...options, id: this.id, body: sample });
  }

  /** Clears `failure`, unless its cause lasts. */
  async dismissFailures(options?: CallOptions): Promise<AutomationView> {
    return (await this.#transport.call('dismissFailures', { ...options, id: this.id })).automation;
  }

  /** Starts a run by hand, with no payload. */
  async start(options?: KeyedOptions): Promise<Run> {
    return this.run((await this.#transport.call('runAutomation', { ...options, id: this.id })).run.id);
  }

  /** Calls the webhook as a sender would. Undefined if that made no run, as when paused or filtered. */
  async send(secret: string, payload: string | Uint8Array, options?: KeyedOptions): Promise<Run | undefined> {
    const headers = { ...options?.headers, authorization: `Bearer ${secret}` };
    const answer = await this.#transport.send('callWebhook', { ...options, id: this.id, headers }, payload);
    const runId = answer.headers.location?.split('/').at(-1);
    return runId ? this.run(runId) : undefined;
  }

  run(id: string): Run {
    return new Run(this.#transport, this.id, id);
  }

  /** Newest first, from the run numbered `from` if given. */
  async *runs({ from, status, ...options }: RunsOptions = {}): AsyncGenerator<RunView> {
    let cursor = from === undefined ? undefined : String(from + 1);
    do {
      const page = await this.#transport.call('listRuns', {
        ...options,
        id: this.id,
        query: { limit: PAGE_SIZE, cursor, status },
      });
      yield* page.runs;
      cursor = page.next ?? undefined;
    } while (cursor);
  }
}

export class Run {
  readonly automationId: string;
  readonly id: string;
  readonly #transport: Transport;

  constructor(transport: Transport, automationId: string, id: string) {
    this.automationId = automationId;
    this.id = id;
    this.#transport = transport;
  }

  get(options?: CallOptions): Promise<RunView> {
    return this.call('getRun', options);
  }

  cancel(options?: CallOptions): Promise<RunView> {
    return this.call('cancelRun', options);
  }

  /** The content of one of its `files`. */
  async file(number: number, options?: CallOptions): Promise<Buffer> {
    const where = { id: this.automationId, runId: this.id, number: String(number) };
    return Buffer.from((await this.#transport.call('getRunFile', { ...options, ...where })).file.base64, 'base64');
  }

  /** A new run with this one's payload. */
  async replay(options?: KeyedOptions): Promise<Run> {
    return new Run(this.#transport, this.automationId, (await this.call('replayRun', options)).id);
  }

  /** The run once it has ended, however it did, or as last seen when the time is up. It waits out outages. */
  async wait({ timeoutSeconds = Number.POSITIVE_INFINITY, ...options }: WaitOptions = {}): Promise<RunView> {
    const deadline = Date.now() + timeoutSeconds * 1000;
    // Silence from the very start is more likely a wrong address than an outage.
    const firstViewBy = Math.min(deadline, Date.now() + LONGEST_READ_MS);
    let run: RunView | undefined;
    for (let ms = FIRST_PAUSE_MS; ; ms = Math.min(ms * 2, LONGEST_PAUSE_MS)) {
      try {
        run = await this.getWithin(
          Math.min(Math.max(deadline - Date.now(), SHORTEST_READ_MS), LONGEST_READ_MS),
          options,
        );
      } catch (error) {
        if (!isOutage(error) || (!run && Date.now() >= firstViewBy)) throw error;
      }
      if (run && (run.finishedAt || Date.now() >= deadline)) return run;
      await sleep(Math.min(ms, deadline - Date.now()), undefined, { signal: options.signal });
    }
  }

  private async getWithin(ms: number, { signal, headers }: CallOptions): Promise<RunView> {
    const timeUp = AbortSignal.timeout(Math.ceil(ms));
    return this.get({ headers, signal: AbortSignal.any(signal ? [signal, timeUp] : [timeUp]) }).catch((cause) => {
      if (cause !== timeUp.reason) throw cause;
      throw new StagecueError(`no answer from ${this.#transport.url} in time`, { code: 'ETIMEDOUT', cause });
    });
  }

  private async call(name: 'getRun' | 'cancelRun' | 'replayRun', options?: KeyedOptions): Promise<RunView> {
    return (await this.#transport.call(name, { ...options, id: this.automationId, runId: this.id })).run;
  }
}
