import type { Logger } from 'pino';
import { type Lifetime, serve } from './lifetime.ts';
import { createLog } from './log.ts';

type Start<Flags> = (life: Lifetime, log: Logger, file: string | undefined, flags: Flags) => Promise<void>;

const command =
  <Flags>(format: 'text' | 'json', load: () => Promise<Start<Flags>>) =>
  (file: string | undefined, flags: Flags): Promise<void> => {
    const log = createLog(format);
    return serve(log, async (life) => (await load())(life, log, file, flags));
  };

export const up = command('text', async () => (await import('./up.ts')).startUp);
export const gateway = command('json', async () => (await import('./separate.ts')).startLoneGateway);
export const worker = command('json', async () => (await import('./separate.ts')).startLoneWorker);
