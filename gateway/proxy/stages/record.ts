import { recordsBodies } from '../../../api/env.ts';
import { BodyMemory } from '../../../lib/memory.ts';
import { hasBody } from '../../../lib/proxy.ts';
import { recordBody } from '../bodies.ts';
import type { Stage, Visit } from '../visit.ts';

async function withRequest(visit: Visit, next: () => Promise<unknown>): Promise<void> {
  const { env, request, address } = visit;
  const memory = new BodyMemory(env.ref);
  try {
    const { read, kept } = hasBody(request) ? await recordBody(request, memory) : {};
    if (Buffer.isBuffer(read)) visit.body = read;
    visit.recording = { memory, query: /\?(.+)/s.exec(address.rest)?.[1], request: kept };
    await next();
  } finally {
    memory.release();
  }
}

async function readAnswer(visit: Visit, recording: NonNullable<Visit['recording']>): Promise<void> {
  if (!visit.answer || visit.answer.statusCode === 101) return;
  const { read, kept } = await recordBody(visit.answer, recording.memory);
  if (Buffer.isBuffer(read) || read === 'cut off') visit.answerBody = read;
  recording.response = kept;
}

/** These two read the agent's bodies for the trajectory, in an env that keeps them. */
export const recordRequest: Stage = ({ state: { visit } }, next) =>
  visit.isAgents && recordsBodies(visit.env) ? withRequest(visit, next) : next();

export const recordAnswer: Stage = ({ state: { visit } }, next) =>
  visit.recording ? readAnswer(visit, visit.recording).then(next) : next();
