import { once } from 'node:events';
import net from 'node:net';
import { atExit } from './hooks.ts';
import { unusedPort } from './ports.ts';

/** Stands between a process and a real service, so that a test can cut the line and mend it. */
export async function startRelay(port) {
  const sockets = new Set<net.Socket>();
  let isCut = false;
  const server = net.createServer({ noDelay: true }, (client) => {
    if (isCut) return client.resetAndDestroy();
    const service = net.connect({ port, host: '127.0.0.1', noDelay: true });
    for (const [from, to] of [
      [client, service],
      [service, client],
    ]) {
      sockets.add(from);
      from.on('error', () => {}).once('close', () => sockets.delete(from) && to.destroy());
      from.pipe(to);
    }
  });
  await once(server.listen(await unusedPort(), '127.0.0.1'), 'listening');
  const cut = () => {
    isCut = true;
    for (const socket of sockets) socket.destroy();
  };
  atExit(() => server.close() && cut());
  return {
    port: (server.address() as net.AddressInfo).port,
    cut,
    mend() {
      isCut = false;
    },
  };
}
