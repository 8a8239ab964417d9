import { StagecueError } from '../../client/errors.ts';
import { UserError } from '../errors.ts';
import { variable } from '../variables.ts';

export const EXIT = { refused: 1, unreachable: 2, badOutcome: 3, unfinished: 4 } as const;

export class Failure extends UserError {
  constructor(
    message: string,
    readonly exitCode: number,
  ) {
    super(message);
  }
}

export function asFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  if (error instanceof UserError) return new Failure(error.message, EXIT.refused);
  if (!(error instanceof StagecueError)) throw error;
  const { status, message } = error;
  if (status === 401) {
    const source = variable('STAGECUE_TOKEN') ? 'in STAGECUE_TOKEN' : 'in the data folder; set STAGECUE_TOKEN';
    return new Failure(`The gateway does not accept the token ${source}.`, EXIT.refused);
  }
  if (error.code === 'ECONNREFUSED') return new Failure(`${message}. Is \`stagecue up\` running?`, EXIT.unreachable);
  return new Failure(message, error.isOutage ? EXIT.unreachable : EXIT.refused);
}
