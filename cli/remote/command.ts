import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Stagecue } from '../../client/index.ts';
import { DEFAULT_DATA_DIR } from '../instance.ts';
import { asFailure, EXIT } from './failures.ts';
import { note } from './terminal.ts';

export interface RemoteOptions {
  url?: string;
  data: string;
  json?: boolean;
}

/** Gives `command` the options that find a gateway, and calls `act` with a client, the options and the arguments. */
export function remote<Options extends RemoteOptions, Args extends unknown[]>(
  command: Command,
  act: (cue: Stagecue, options: Options, ...args: Args) => Promise<void>,
): Command {
  return command
    .option('--json', 'print JSON')
    .addOption(new Option('--url <url>', 'the gateway, whose token is in STAGECUE_TOKEN').env('STAGECUE_URL'))
    .addOption(
      new Option('--data <folder>', 'else, the data folder of a running `stagecue up`').default(
        process.env.STAGECUE_DATA || DEFAULT_DATA_DIR,
      ),
    )
    .action(async () => {
      // A reader that has seen enough, such as `head`, closes the pipe.
      process.stdout.on('error', (error) => process.exit(error.code === 'EPIPE' ? undefined : EXIT.refused));
      const { connect } = await import('./connect.ts');
      const options = command.opts<Options>();
      try {
        await act(connect(options), options, ...(command.processedArgs as Args));
      } catch (error) {
        const { message, exitCode } = asFailure(error);
        note(message);
        process.exitCode = exitCode;
      }
    });
}

export const envOption = (): Option => new Option('-e, --env <id>', 'the env or rollout').default('default');

export const keyOption = (): Option =>
  new Option('--key <key>', 'an idempotency key, so that a retry makes no second one');

export function wholeNumber(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

export function jsonValue(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new InvalidArgumentError(`It must be JSON: ${(error as Error).message}`);
  }
}
