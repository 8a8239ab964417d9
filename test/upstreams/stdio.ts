import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { bridgeStdio } from '../../upstreams/stdio-bridge.ts';
import { atExit } from '../support/hooks.ts';
import { serve } from '../support/upstreams.ts';

export const EVERYTHING = fileURLToPath(import.meta.resolve('@modelcontextprotocol/server-everything/dist/index.js'));

/** Runs Node with these arguments as a stdio server, behind the bridge. */
export async function startBridged(args, options?) {
  const child = spawn(process.execPath, args, { stdio: ['pipe', 'pipe', 'ignore'] });
  atExit(() => void child.kill());
  const bridge = bridgeStdio(child.stdin, child.stdout, options);
  const { url } = await serve(bridge.listener);
  await bridge.ready;
  return { child, url: `${url}/mcp` };
}
