// A program that runs in the sandbox's network before the agent. It opens ports there, hands them to the worker, and ends.
import { execFileSync } from 'node:child_process';
import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';

export interface Listening {
  ports: number[];
  nameServer?: string;
  /** Addresses that the agent will use with no name, and the `ip` program, which makes them the sandbox's own. */
  claim?: { ip: string; addresses: string[] };
}

const { ports, nameServer, claim }: Listening = JSON.parse(process.argv[2] as string);

async function handOver(kind: 'names' | 'port', handle: Server | Socket): Promise<void> {
  await once(handle, 'listening');
  await new Promise((sent) => process.send?.(kind, handle, sent));
}

try {
  for (const address of claim?.addresses ?? []) execFileSync(claim?.ip ?? '', ['address', 'add', address, 'dev', 'lo']);
  if (nameServer) await handOver('names', createSocket('udp4').bind(53, nameServer));
  for (const port of ports) await handOver('port', createServer().listen(port));
} catch (error) {
  console.error((error as Error).message);
  process.exit(1);
}
// Node sends this only once the worker has taken every handle.
process.send?.('done', () => process.exit(0));
