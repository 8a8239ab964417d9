import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import type { LookRequest } from './look.ts';

/** What the last look passed to `remember`. */
export const recall = <T>({ scratchDir, isFirst }: LookRequest): T | undefined =>
  isFirst ? undefined : deserialize(readFileSync(join(scratchDir, 'last')));

export function remember<T>({ scratchDir }: LookRequest, seen: T): void {
  writeFileSync(join(scratchDir, 'next'), serialize(seen));
  renameSync(join(scratchDir, 'next'), join(scratchDir, 'last'));
}
