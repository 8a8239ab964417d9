// An episode's website requests as HAR 1.2, which browsers' developer tools open.
import { STATUS_CODES } from 'node:http';
import type { TrajectoryLine } from '../../api/shapes.ts';
import type { Recorded } from '../../triggers/recorded.ts';

type RequestLine = TrajectoryLine &
  Recorded & { service: string; method: string; path: string; status: number; duration_ms: number };

/** Headers and cookies are never kept. A site's name stands for its host. */
const UNKNOWN = { httpVersion: 'HTTP/1.1', cookies: [], headers: [], headersSize: -1, bodySize: -1 };

export function harEntries(pageref: string, trajectory: TrajectoryLine[]): object[] {
  const requests = trajectory.filter(({ event_type }) => event_type === 'http_request') as RequestLine[];
  return requests.map(
    ({ service, method, path, query, status, duration_ms: time, timestamp_utc, request, response }) => {
      const url = new URL(`http://${service}`);
      url.pathname = path.replaceAll('%', '%25');
      url.search = query ?? '';
      const queryString = [...url.searchParams].map(([name, value]) => ({ name, value }));
      const postData = request && { mimeType: request.type, text: request.text ?? '', comment: request.omitted };
      const { type: mimeType = '', text, omitted: comment } = response ?? {};
      const content = { size: Buffer.byteLength(text ?? ''), mimeType, text, comment };
      return {
        pageref,
        startedDateTime: new Date(Date.parse(timestamp_utc) - time).toISOString(),
        time,
        request: { ...UNKNOWN, method, url: url.href, queryString, postData },
        response: { ...UNKNOWN, status, statusText: STATUS_CODES[status] ?? '', content, redirectURL: '' },
        cache: {},
        timings: { send: 0, wait: time, receive: 0 },
      };
    },
  );
}
