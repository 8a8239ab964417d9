import { readFileSync } from 'node:fs';
import { briefCauseOf, UserError } from './errors.ts';

/** An environment variable, or the content of the file that `<name>_FILE` names, as container secrets are given. */
export function variable(name: string): string | undefined {
  const file = process.env[`${name}_FILE`];
  if (process.env[name] || !file) return process.env[name] || undefined;
  try {
    return readFileSync(file, 'utf8').trim() || undefined;
  } catch (error) {
    throw new UserError(`${name}_FILE cannot be read (${briefCauseOf(error)})`);
  }
}
