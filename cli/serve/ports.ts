import { once } from 'node:events';
import { createServer } from 'node:net';
import { briefCauseOf, UserError } from '../errors.ts';

/** Says what to do about an address that cannot be listened on. `setting` is where its port was given. */
export function listenError(error: unknown, host: string, port: number, setting: string): unknown {
  const { code, syscall } = error as NodeJS.ErrnoException;
  if (syscall !== 'listen' && syscall !== 'getaddrinfo') return error;
  if (code === 'EADDRINUSE')
    return new UserError(`Port ${port} is in use. Stop what listens there, or change ${setting}.`);
  if (code === 'EACCES') return new UserError(`Port ${port} needs privileges. Change ${setting} to one above 1023.`);
  return new UserError(`Cannot listen on ${host} (${briefCauseOf(error)}). Use an address of this machine.`);
}

export async function requireFreePort(host: string, port: number, setting: string): Promise<void> {
  const server = createServer((socket) => socket.destroy()).listen({ host, port });
  await once(server, 'listening').catch((error) => {
    throw listenError(error, host, port, setting);
  });
  await once(server.close(), 'close');
}
