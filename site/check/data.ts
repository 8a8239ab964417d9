import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { DATA_OPERATIONS } from '../control/data-plane.ts';
import { messageOf } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import type { SiteCard } from './card.ts';
import { Skipped, type Subject } from './check.ts';
import { expect, parsed, readJson } from './probe.ts';

const exported = z.object({ parts: z.looseObject({ kind: z.string() }).array() });
export type Parts = z.output<typeof exported>['parts'];

export const offers = ({ operations }: SiteCard, operation: string): boolean => operations?.includes(operation) ?? true;
export const canPutBack = (card: SiteCard): boolean => DATA_OPERATIONS.every((operation) => offers(card, operation));

export async function rpc({ probe, card }: Subject, method: string, params: JsonObject = {}): Promise<unknown> {
  const request = { jsonrpc: '2.0', id: 1, method, params };
  const answer = readJson(await probe.control({ method: 'POST', path: card.rpcPath }, request), z.looseObject({}));
  expect(!('error' in answer), `${method} failed: ${JSON.stringify(answer.error)}`);
  expect('result' in answer, `${method} gave no result`);
  return answer.result;
}

export const exportParts = async (subject: Subject): Promise<Parts> =>
  parsed(await rpc(subject, 'data/get'), exported, 'the result of data/get').parts;

async function putBack(subject: Subject, found: Parts): Promise<void> {
  const isBack = async (): Promise<boolean> => isDeepStrictEqual(await exportParts(subject), found);
  if (await isBack().catch(() => false)) return;
  await rpc(subject, 'data/reset');
  if (found.length > 0) await rpc(subject, 'data/add', { parts: found });
  expect(await isBack(), 'after a reset and adding its own export, the site exports something else');
}

/** Runs `work`, then puts back the data that was there. Until it is back, a file holds it. */
export async function keepingData<T>(subject: Subject, work: (found: Parts) => Promise<T>): Promise<T> {
  const found = await exportParts(subject);
  if (subject.probe.rollout) return work(found).finally(() => putBack(subject, found));
  const folder = await mkdtemp(join(tmpdir(), 'stagecue-check-'));
  const file = join(folder, 'parts.json');
  await writeFile(file, JSON.stringify({ parts: found }));
  subject.onBackup?.(file);
  return work(found).finally(async () => {
    await putBack(subject, found).catch((error) => {
      throw new Error(`${messageOf(error)}. The data it held is saved in ${file}`);
    });
    await rm(folder, { recursive: true });
  });
}

const hasLeaf = (value: unknown): boolean =>
  typeof value === 'object' ? Object.values(value ?? {}).some(hasLeaf) : value !== '';

export async function dataPlane(subject: Subject): Promise<string> {
  const offered = DATA_OPERATIONS.filter((operation) => offers(subject.card, operation));
  if (offered.length === 0) throw new Skipped('the card lists no data operation');
  if (String(offered) === 'data/get') {
    await exportParts(subject);
    return 'it only exports, and that works';
  }
  expect(canPutBack(subject.card), `the card lists only ${offered.join(' and ')}`);
  return keepingData(subject, async (found) => {
    await rpc(subject, 'data/reset');
    const emptied = await exportParts(subject);
    const heldData = found.some((part) => part.kind !== 'data' || hasLeaf(part.data ?? null));
    expect(!heldData || !isDeepStrictEqual(emptied, found), 'data/reset left the data as it was');
    if (found.length > 0) await rpc(subject, 'data/add', { parts: found });
    expect(isDeepStrictEqual(await exportParts(subject), found), 'adding its own export gives another export');
    return heldData ? 'its export survives a reset and a load' : 'the calls work, but there was no data to try';
  });
}
