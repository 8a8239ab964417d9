import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { messageOf, SiteError } from './errors.ts';
import { type Answer, exchange } from './http-client.ts';

export interface ClockSync {
  url: string;
  timezone?: string;
}

export interface Reading {
  /** Epoch milliseconds. */
  time: number;
  /** Universe seconds per real second, when the clock states it. */
  rate?: number;
  /** The time as the clock wrote it; absent for wall time. */
  text?: string;
}

const READ_LIMITS = { timeoutMs: 1500, maxBytes: 64 * 1024 };
const RATE_SAMPLE_MS = 60;

const clockAnswer = z.object({
  virtual_time: z.iso.datetime({ offset: true }),
  virtual_seconds_per_real_second: z.number().nullish(),
});

export const wallTime = (): Reading => ({ time: Date.now(), rate: 1 });

/** A gateway's clock. It is never cached, because it may freeze or jump at any moment. */
export class Clock {
  private inFlight?: Promise<Reading>;

  constructor(readonly sync: ClockSync) {}

  read(): Promise<Reading> {
    this.inFlight ??= this.fetchReading()
      .catch((error) => {
        throw new SiteError(`the clock could not be read: ${messageOf(error)}`, {
          status: 503,
          code: 'clock_unavailable',
        });
      })
      .finally(() => {
        this.inFlight = undefined;
      });
    return this.inFlight;
  }

  /** For a clock that does not state its rate: two readings, a moment apart. */
  async measureRate(): Promise<number> {
    const first = await this.read();
    const started = performance.now();
    await sleep(RATE_SAMPLE_MS);
    const rate = ((await this.read()).time - first.time) / (performance.now() - started);
    // Network jitter should not make an ordinary clock drift, nor a jump back run a page in reverse.
    return rate < 0 || Math.abs(rate - 1) < 0.4 ? 1 : rate;
  }

  private async fetchReading(): Promise<Reading> {
    const ask = (): Promise<Answer> => exchange(new URL(this.sync.url), READ_LIMITS);
    const { status, text } = await ask().then((answer) => (answer.status >= 500 ? ask() : answer), ask);
    if (status === 404) return wallTime();
    if (status !== 200) throw new Error(`it answered ${status}`);
    const { data } = clockAnswer.safeParse(JSON.parse(text));
    if (!data) throw new Error('its answer has no ISO 8601 virtual_time');
    return {
      time: Date.parse(data.virtual_time),
      rate: data.virtual_seconds_per_real_second ?? undefined,
      text: data.virtual_time,
    };
  }
}
