import { readFile, stat } from 'node:fs/promises';
import { z } from 'zod';
import { jsonReply, type Reply } from '../api/reply.ts';
import type { Part } from '../collections/baseline.ts';
import type { Universe } from '../collections/universe.ts';
import type { Universes } from '../collections/universes.ts';
import { describeIssues, InvalidParams, messageOf, NotStored } from '../errors.ts';
import { isObject, type JsonObject, parseJson } from '../json.ts';

const MAX_FILE_MIB = 256;

const wirePart = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('data'), data: z.custom<JsonObject>(isObject, 'must be an object') }),
  z.object({ kind: z.literal('text'), text: z.string() }),
  z.object({
    kind: z.literal('file'),
    file: z.union([z.object({ bytes: z.string() }), z.object({ uri: z.string() })]),
  }),
]);
const addParams = z.object({ parts: z.array(wirePart).min(1) });

async function readLocalFile(uri: string, source: string): Promise<Buffer> {
  if (!uri.startsWith('file:')) throw new Error(`${source}: only file:// URIs can be loaded`);
  const stats = await stat(new URL(uri));
  if (!stats.isFile() || stats.size > MAX_FILE_MIB * 1024 * 1024) {
    throw new Error(`${source}: ${uri} is not a file of at most ${MAX_FILE_MIB} MiB`);
  }
  return readFile(new URL(uri));
}

async function readPart(part: z.output<typeof wirePart>, index: number): Promise<Part> {
  const source = `parts[${index}]`;
  if (part.kind === 'data') return { source, data: part.data };
  if (part.kind === 'text') return { source, data: parseJson(Buffer.from(part.text), source) };
  const { file } = part;
  const bytes = 'bytes' in file ? Buffer.from(file.bytes, 'base64') : await readLocalFile(file.uri, source);
  return { source, data: parseJson(bytes, source) };
}

type DataMethod = (universes: Universes, universe: Universe, params: JsonObject) => Promise<JsonObject>;

const METHODS: Record<string, DataMethod> = {
  'data/reset': async (universes, universe) => {
    universes.empty(universe);
    return {};
  },
  'data/add': async (universes, universe, params) => {
    const { data, error } = addParams.safeParse(params);
    if (error) throw new InvalidParams(describeIssues(error));
    universes.load(universe, await Promise.all(data.parts.map(readPart)));
    return {};
  },
  'data/get': async (_, universe) => {
    universe.flush();
    return { parts: [{ kind: 'data', data: universe.main.export() }] };
  },
};

export const DATA_OPERATIONS = Object.keys(METHODS);

/** Answers one JSON-RPC request. */
export async function answerRpc(text: string, universes: Universes, universe: Universe): Promise<Reply> {
  let id: unknown = null;
  const failure = (code: number, message: string, data?: JsonObject): Reply =>
    jsonReply({ jsonrpc: '2.0', id, error: { code, message, data } });

  let request: unknown;
  try {
    request = text.trim() && JSON.parse(text);
  } catch (error) {
    return failure(-32700, `parse error: ${messageOf(error)}`);
  }
  if (isObject(request) && (typeof request.id === 'string' || typeof request.id === 'number')) id = request.id;
  if (!isObject(request) || request.jsonrpc !== '2.0' || typeof request.method !== 'string') {
    return failure(-32600, 'invalid request: send one JSON-RPC 2.0 object with a method');
  }
  const method = Object.hasOwn(METHODS, request.method) && METHODS[request.method];
  if (!method) return failure(-32601, `method not found: ${request.method}`);
  try {
    const params = request.params ?? {};
    if (!isObject(params)) throw new InvalidParams('params must be an object');
    return jsonReply({ jsonrpc: '2.0', id, result: await method(universes, universe, params) });
  } catch (error) {
    if (error instanceof InvalidParams) return failure(-32602, 'invalid_request', { detail: error.message });
    const reply = failure(-32000, messageOf(error), { code: `${request.method.replace('data/', '')}_failed` });
    // The contract's 200 is for calls that are wrong. Here it is the site that has failed.
    return error instanceof NotStored ? { ...reply, status: error.status } : reply;
  }
}
