import { createHmac } from 'node:crypto';
import { join } from 'node:path';
import type { Queryable } from '../../store/database.ts';
import { claimSecretKey } from '../../store/secret-key.ts';
import type { Config } from '../config/load.ts';
import { keptSecret } from '../embedded/data-secrets.ts';
import { UserError } from '../errors.ts';
import { variable } from '../variables.ts';
import type { GatewayFlags } from './options.ts';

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

/** A gateway with another key would change the secrets of the file's automations, and their senders would be refused. */
export async function secretKey(db: Queryable, flags: GatewayFlags, config?: Config): Promise<string> {
  const { value, place } = givenOrKept('STAGECUE_SECRET_KEY', flags.data, 'secret-key');
  const claim = {
    fingerprint: createHmac('sha256', value).update('fingerprint').digest(),
    willUse: Object.keys(config?.settings.automations ?? {}).length > 0,
    replace: flags.replaceSecretKey ?? false,
  };
  if (await claimSecretKey(db, claim)) return value;
  throw new UserError(
    `The secret key in ${place} is not this database's. Give every gateway the same STAGECUE_SECRET_KEY, or pass --replace-secret-key once, which voids its webhook secrets.`,
  );
}
