// The system gives a freed port out again. A call meant for a server that one test stopped, in this process or another,
// would then reach a later test's. So tests take ports from below its range, and none twice.
import { once } from 'node:events';
import { createServer } from 'node:net';

// Above 10080, which fetch and browsers refuse.
const [FIRST, END, BLOCK] = [11_000, 20_000, 250];

function listenOn(port) {
  const server = createServer().listen(port, '127.0.0.1').unref();
  return once(server, 'listening').then(
    () => server,
    () => undefined,
  );
}

async function* unusedPorts() {
  for (let block = FIRST; block < END; block += BLOCK) {
    // Holding a block's first port keeps other test processes out of it.
    if (!(await listenOn(block))) continue;
    for (let port = block + 1; port < block + BLOCK; port++) {
      const probe = await listenOn(port);
      if (!probe) continue;
      await once(probe.close(), 'close');
      yield port;
    }
  }
  throw new Error(`No port from ${FIRST} to ${END} is left`);
}

const ports = unusedPorts();

export const unusedPort = async () => (await ports.next()).value as number;
