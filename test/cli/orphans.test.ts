import { once } from 'node:events';
import { join } from 'node:path';
import { requireFreePort } from '../../cli/serve/ports.ts';
import { stopOrphan, writePid } from '../../lib/programs.ts';
import { unusedPort } from '../support/ports.ts';
import { launch } from '../support/processes.ts';

// Freeing its memory delays the closing of its port.
const SITE = `globalThis.kept = Buffer.alloc(2e8, 1);
require('node:net').createServer().listen(process.env.PORT, '127.0.0.1', () => console.log('up'));`;

describe('a program that a killed process left running has freed its port once it is stopped', () => {
  for (const [kind, command] of Object.entries({
    'with several threads': [process.execPath, '-e', SITE],
    'under a shell': ['sh', '-c', '"$0" -e "$1"; true', process.execPath, SITE],
  }))
    it(kind, async () => {
      const port = await unusedPort();
      for (let round = 0; round < 10; round++) {
        const site = launch(command, { env: { PORT: `${port}` }, detached: true });
        await once(site.child.stdout, 'data');
        const pidFile = join(site.cwd, 'site.pid');
        writePid(pidFile, site.pid, 'SIGTERM');
        await stopOrphan(pidFile);
        await requireFreePort('127.0.0.1', port, 'its url');
      }
    });
});
