import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { CURRENT_USER } from '../collections/baseline.ts';
import { isObject, type JsonObject } from '../json.ts';
import { plainRoute } from './card.ts';
import { Skipped, type Subject } from './check.ts';
import { canPutBack, exportParts, keepingData, offers, rpc } from './data.ts';
import { type Endpoint, expect, nonce, readJson } from './probe.ts';

const records = z.unknown().array();
const stateAnswer = z.object({
  initial_state: z.looseObject({}).nullable(),
  current_state: z.looseObject({}).nullable(),
  state_diff: z.record(z.string(), z.object({ added: records, removed: records, changed: records })).nullable(),
});
type State = z.output<typeof stateAnswer>;

const readState = async ({ probe }: Subject, endpoint: Endpoint, sid: string): Promise<State> =>
  readJson(await probe.control(endpoint, { sid }), stateAnswer);

/** Some stores create a collection when it is read, so an empty one equals a missing one. */
const differingCollections = (a: JsonObject | null, b: JsonObject | null): string[] =>
  Object.keys({ ...a, ...b }).filter(
    (name) => name !== CURRENT_USER && !isDeepStrictEqual(a?.[name] ?? [], b?.[name] ?? []),
  );

export async function state(subject: Subject): Promise<string> {
  const { card } = subject;
  const endpoints = [card.methods.state ?? [], card.state?.path ? { method: 'GET', path: card.state.path } : []].flat();
  if (endpoints.length === 0) throw new Skipped('the card offers no state');
  const parts = offers(card, 'data/get') ? await exportParts(subject) : [];
  const exported = parts.length === 1 ? parts[0]?.data : undefined;
  for (const endpoint of endpoints) {
    const {
      initial_state: initial,
      current_state: current,
      state_diff: diff,
    } = await readState(subject, endpoint, 'default');
    if (initial && current && diff) {
      const [changed, reported] = [differingCollections(initial, current), Object.keys(diff)];
      const cause = `${endpoint.path} has a diff for [${reported}], but its states differ in [${changed}]`;
      expect(isDeepStrictEqual(changed.sort(), reported.sort()), cause);
    }
    const stale = current && isObject(exported) ? differingCollections(current, exported) : [];
    expect(stale.length === 0, `${endpoint.path} and data/get disagree on ${stale.join(', ')}`);
  }
  return 'the states, their diff and the export agree';
}

export async function sid(subject: Subject): Promise<string> {
  const { probe, card } = subject;
  const endpoint = card.methods.state;
  if (!endpoint || !canPutBack(card)) throw new Skipped('it needs the state operation and the whole data plane');
  const id = `conformance-${nonce()}`;
  const showsMarker = async (chosen: string): Promise<boolean> =>
    JSON.stringify((await readState(subject, endpoint, chosen)).current_state).includes(id);

  return keepingData(subject, async () => {
    await probe.get(`${card.session_path ?? plainRoute(card)?.path ?? '/'}?sid=${id}`);
    const [main, fresh] = [await readState(subject, endpoint, 'default'), await readState(subject, endpoint, id)];
    const differing = differingCollections(main.initial_state, fresh.current_state);
    expect(differing.length === 0, `a new sid does not start from the initial ${differing.join(', ')}`);
    const marker = { kind: 'data', data: { conformance_markers: [{ id }] } };
    await rpc(subject, 'data/add', { parts: [marker] }).catch(() => {});
    if (!(await showsMarker('default'))) throw new Skipped('the site takes no new collection to tell copies apart by');
    expect(!(await showsMarker(id)), 'a record added to the main store shows under another sid');
    return 'a sid starts from the initial state and stays apart';
  });
}
