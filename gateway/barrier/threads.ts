import { join } from 'node:path';
import { Piscina } from 'piscina';
import { packageRoot } from '../../store/database.ts';
import { type Findings, type Hearing, judge } from '../../triggers/matching/judge.ts';
import { rewriteBody } from '../../triggers/rewrites/body.ts';
import { rewriteResult } from '../../triggers/rewrites/tool-result.ts';

/** The costliest input of this size takes about 10 ms. */
export const INLINE_BYTES = 16 * 1024;
const THREADS = 4;
/** A selector can take very long on a page that was made to that end. Matching has limits of its own. */
export const REWRITE_SECONDS = 20;

/** Each takes and gives plain data. A thread loads only the files of the jobs that it is given. */
const JOBS = { judge, rewriteBody, rewriteResult };
const FILES = { judge: 'matching/judge', rewriteBody: 'rewrites/body', rewriteResult: 'rewrites/tool-result' };

type Jobs = typeof JOBS;

function sizeOf({ source }: Hearing): number {
  if ('request' in source) return source.request.body?.bytes.length ?? source.request.fields?.length ?? 0;
  return 'text' in source ? source.text.length : 0;
}

/** Large bodies are parsed, matched and rewritten on other threads, where they hold up no other env. */
export class Threads {
  private pool: Piscina | undefined;
  /** An env uses one thread at a time, so that it cannot take them all. */
  private readonly lastByEnv = new Map<string, Promise<unknown>>();

  hear(ref: string, hearing: Hearing): Findings | Promise<Findings> {
    const bytes = sizeOf(hearing);
    if (bytes <= INLINE_BYTES) return judge(hearing);
    const questions = hearing.questions.map(({ pattern, placeholders }) => ({ pattern, placeholders }));
    return this.run(ref, 'judge', { ...hearing, questions }, bytes);
  }

  async run<Name extends keyof Jobs>(
    ref: string,
    name: Name,
    input: Parameters<Jobs[Name]>[0],
    bytes: number,
  ): Promise<Awaited<ReturnType<Jobs[Name]>>> {
    if (bytes <= INLINE_BYTES) return JOBS[name](input as never) as Awaited<ReturnType<Jobs[Name]>>;
    const filename = join(packageRoot, `dist/triggers/${FILES[name]}.js`);
    const done = Promise.resolve(this.lastByEnv.get(ref)).then(() =>
      this.started().run(input, {
        filename,
        name,
        signal: name === 'judge' ? undefined : AbortSignal.timeout(REWRITE_SECONDS * 1000),
      }),
    );
    const last: Promise<unknown> = Promise.allSettled([done]).then(
      () => this.lastByEnv.get(ref) === last && this.lastByEnv.delete(ref),
    );
    this.lastByEnv.set(ref, last);
    return done;
  }

  async close(): Promise<void> {
    await this.pool?.destroy();
  }

  private started(): Piscina {
    this.pool ??= new Piscina({
      execArgv: [],
      minThreads: 0,
      maxThreads: THREADS,
      idleTimeout: 30_000,
      // A page's tree then dies young, and is never copied.
      resourceLimits: { maxYoungGenerationSizeMb: 96 },
    });
    return this.pool;
  }
}
