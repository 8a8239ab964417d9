import { join } from 'node:path';
import { keptSecret } from '../embedded/data-secrets.ts';
import { UserError } from '../errors.ts';
import { variable } from '../variables.ts';

export interface Secret {
  value: string;
  /** The variable or file that holds it. */
  place: string;
}

function givenOrKept(name: string, dataDir: string, file: string): Secret {
  const given = variable(name)?.trim();
  const secret = given
    ? { value: given, place: name }
    : { value: keptSecret(dataDir, file), place: join(dataDir, file) };
  if (/^[\x21-\x7e]+$/.test(secret.value)) return secret;
  throw new UserError(`${secret.place} must hold printable ASCII without spaces`);
}

export const controlToken = (dataDir: string): Secret => givenOrKept('STAGECUE_TOKEN', dataDir, 'token');

export const secretKey = (dataDir: string): Secret => givenOrKept('STAGECUE_SECRET_KEY', dataDir, 'secret-key');
