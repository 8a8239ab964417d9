import { join } from 'node:path';
import { Piscina } from 'piscina';
import { packageRoot } from '../../store/database.ts';
import { type Findings, type Hearing, judge } from '../../triggers/matching/judge.ts';

/** The costliest input of this size takes about 10 ms. */
export const INLINE_BYTES = 16 * 1024;
const THREADS = 4;

function sizeOf({ source }: Hearing): number {
  if ('request' in source) return source.request.body?.bytes.length ?? source.request.fields?.length ?? 0;
  return 'text' in source ? source.text.length : 0;
}

/** Large bodies are parsed and matched on other threads, where they hold up no other env. */
export class Judges {
  private pool: Piscina | undefined;
  /** An env uses one thread at a time, so that it cannot take them all. */
  private readonly lastByEnv = new Map<string, Promise<unknown>>();

  hear(ref: string, hearing: Hearing): Findings | Promise<Findings> {
    if (sizeOf(hearing) <= INLINE_BYTES) return judge(hearing);
    const questions = hearing.questions.map(({ pattern, placeholders }) => ({ pattern, placeholders }));
    const heard = Promise.resolve(this.lastByEnv.get(ref)).then(() => this.threads().run({ ...hearing, questions }));
    const last: Promise<unknown> = Promise.allSettled([heard]).then(
      () => this.lastByEnv.get(ref) === last && this.lastByEnv.delete(ref),
    );
    this.lastByEnv.set(ref, last);
    return heard;
  }

  async close(): Promise<void> {
    await this.pool?.destroy();
  }

  private threads(): Piscina {
    this.pool ??= new Piscina({
      filename: join(packageRoot, 'dist/triggers/matching/judge.js'),
      name: judge.name,
      execArgv: [],
      minThreads: 0,
      maxThreads: THREADS,
      idleTimeout: 30_000,
    });
    return this.pool;
  }
}
