// An env's site and its caller, in a process of their own, so that making costly inputs does not count as waiting.
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { request, timed } from '../speed/measure.ts';

const PAUSE_MS = 5;

let isWatching = false;
let longest: Promise<number | string> = Promise.resolve(0);

async function watch(url: string): Promise<number> {
  let worst = 0;
  do worst = Math.max(worst, await timed(() => request(url)));
  while (await sleep(PAUSE_MS).then(() => isWatching));
  return worst;
}

// /start?url= begins to call that address, and /stop gives the longest wait, or why a call failed.
createServer({ keepAliveTimeout: 120_000 }, async (req, res) => {
  const { pathname, searchParams } = new URL(`http://site${req.url}`);
  if (pathname === '/start') {
    isWatching = true;
    longest = watch(searchParams.get('url') as string).catch(({ message }: Error) => message);
  }
  if (pathname === '/stop') isWatching = false;
  res.statusCode = pathname.startsWith('/.well-known') ? 404 : 200;
  res.end(pathname === '/stop' ? String(await longest) : '');
}).listen(Number(process.env.PORT), '127.0.0.1');
