import { gunzipSync, gzipSync } from 'node:zlib';
import type { DataConverter, Payload } from '@temporalio/common';

/** Smaller payloads stay readable in the Temporal UI. An env with thousands of triggers would pass Temporal's 2 MB. */
const COMPRESS_FROM_BYTES = 64 * 1024;
const MARK = 'stagecue-gzip';

const compress = ({ metadata, data }: Payload): Payload =>
  data && data.length >= COMPRESS_FROM_BYTES
    ? { metadata: { ...metadata, [MARK]: Buffer.from('1') }, data: gzipSync(data, { level: 1 }) }
    : { metadata, data };

function expand(payload: Payload): Payload {
  const { [MARK]: isCompressed, ...metadata } = payload.metadata ?? {};
  return isCompressed ? { metadata, data: gunzipSync(payload.data as Uint8Array) } : payload;
}

export const dataConverter: DataConverter = {
  payloadCodecs: [
    { encode: async (payloads) => payloads.map(compress), decode: async (payloads) => payloads.map(expand) },
  ],
};
