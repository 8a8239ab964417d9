// Requests that fetch would not send as they are written.
import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';

/** `path` is sent as it is, after the env's own prefix. */
export async function sendRaw(env, path, { body, headers, method = body === undefined ? 'GET' : 'POST' }: any = {}) {
  const { hostname, port, pathname } = new URL(env.url);
  const length = body === undefined ? {} : { 'content-length': Buffer.byteLength(body) };
  const options = {
    hostname,
    port,
    method,
    path: pathname.replace(/\/$/, '') + path,
    headers: { ...length, ...headers },
  };
  const [response] = await once(request(options).end(body), 'response');
  return {
    status: response.statusCode,
    line: response.statusMessage,
    headers: response.headers,
    text: String(await buffer(response)),
  };
}

/** A POST whose last byte is held back. `finish` sends it, and gives whatever is answered before the connection closes. */
export async function halfSent(env, path, body = '{} ', length = body.length) {
  const { hostname, port, host, pathname } = new URL(env.url);
  const socket = connect(Number(port), hostname).on('error', () => {});
  let answer = '';
  socket.on('data', (chunk) => {
    answer += chunk;
  });
  const closed = new Promise((resolve) => socket.once('close', () => resolve(answer)));
  const head = `POST ${pathname}${path} HTTP/1.1\r\nHost: ${host}\r\nConnection: close\r\nContent-Type: application/json`;
  await new Promise((resolve) =>
    socket.write(`${head}\r\nContent-Length: ${length}\r\n\r\n${body.slice(0, -1)}`, resolve),
  );
  return { closed, hangUp: () => socket.destroy(), finish: () => socket.write(body.slice(-1)) && closed };
}
