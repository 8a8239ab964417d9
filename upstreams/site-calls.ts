import { deliveryOfStatus } from '../lib/delivery.ts';
import type { HttpClient } from '../lib/http.ts';
import type { Database } from '../store/database.ts';
import { callerHeaders } from './caller.ts';
import { targetInCopy } from './sharing.ts';
import type { World } from './world.ts';

export const createSiteCaller =
  ({ http, cards }: { db: Database; http: HttpClient; cards: Pick<World, 'card'> }): World['callSite'] =>
  async (env, upstream, { method, target, body, caller, control, timeoutMs }) => {
    const headers = callerHeaders(env, upstream, caller);
    if (control && upstream.controlToken) headers.authorization = `Bearer ${upstream.controlToken}`;
    if (body !== undefined) headers['content-type'] = 'application/json';
    const card = upstream.rolloutParam ? await cards.card(upstream) : undefined;
    const request = { method, headers, body: JSON.stringify(body), timeoutMs };
    const answer = await http.send(upstream.url, targetInCopy(env, upstream, card, target), request);
    const delivery = deliveryOfStatus(answer.status, 'retry-after' in answer.headers);
    return { status: answer.status, delivery, location: answer.headers.location, text: answer.body.toString() };
  };
