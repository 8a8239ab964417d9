import { z } from 'zod';
import { DEFAULT_ROLE } from '../http/credentials.ts';
import { Skipped, type Subject } from './check.ts';
import { canPutBack, keepingData } from './data.ts';
import { expect, nonce, outcomeOf, readJson } from './probe.ts';
import { offersRollouts } from './rollout.ts';

const NIL_UUID = '00000000-0000-0000-0000-000000000000';

const withPlaceholders = (path: string): string =>
  path.replace(/\{[^}]*\}/g, (parameter) => (parameter.endsWith(':uuid}') ? NIL_UUID : '0'));

const forgeries = (role: string): Record<string, string>[] => [
  { 'agentenv-role': role },
  { 'agentenv-role': role, 'agentenv-role-key': '' },
  { 'agentenv-role': role, 'agentenv-role-key': `conformance-${nonce()}` },
];

export async function forgedRole(subject: Subject): Promise<string> {
  const { probe, card } = subject;
  // A write that gets through changes the site, so it is tried only where that can be undone.
  const mayWrite = canPutBack(card) && (probe.rollout || !offersRollouts(card));
  const closed = card.routes.filter(
    ({ method, roles }) => roles?.length && !roles.includes(DEFAULT_ROLE) && (method === 'GET' || mayWrite),
  );
  if (closed.length === 0 && !card.session_path) throw new Skipped('the card shows no route or session to try');

  const tryForgeries = async (): Promise<string> => {
    for (const { method, path, roles } of closed) {
      for (const headers of forgeries(roles?.[0] as string)) {
        const answer = await probe.send({ method, path: withPlaceholders(path) }, headers);
        expect(answer.status === 403, `with the role ${roles?.[0]} but not its key, ${outcomeOf(answer)}`);
      }
    }
    const claimed = closed[0]?.roles?.[0] ?? 'admin';
    for (const headers of card.session_path ? forgeries(claimed) : []) {
      const answer = await probe.get(card.session_path as string, headers);
      const role = answer.status === 200 && readJson(answer, z.looseObject({})).role;
      expect(role !== claimed, `${answer.request} believes the role ${claimed} without its key`);
    }
    return 'a role is not believed without its key';
  };
  return closed.some(({ method }) => method !== 'GET') ? keepingData(subject, tryForgeries) : tryForgeries();
}
