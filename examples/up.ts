import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Stagecue } from 'stagecue/client';

const inPackage = (path: string): string => fileURLToPath(new URL(path, import.meta.resolve('stagecue/package.json')));

/** `stagecue up` with an example's config, on free ports and a data folder that goes when it stops. */
export async function startExample(name: string): Promise<{ cue: Stagecue; stop(): Promise<void> }> {
  const data = mkdtempSync(join(tmpdir(), 'stagecue-example-'));
  const token = randomUUID();
  const flags = ['--data', data, '--port', '0', '--console-port', '0'];
  const up = spawn(
    process.execPath,
    [inPackage('dist/cli/main.js'), 'up', inPackage(`examples/${name}/stagecue.yaml`), ...flags],
    {
      env: { ...process.env, STAGECUE_TOKEN: token },
      stdio: ['ignore', 'ignore', 'inherit'],
    },
  );
  const ended = once(up, 'exit').then(() => rmSync(data, { recursive: true }));
  const stop = (): Promise<void> => {
    up.kill();
    return ended;
  };
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop().then(() => process.exit(1)));

  const instance = join(data, 'instance.json');
  while (!existsSync(instance)) {
    if (up.exitCode !== null || up.signalCode) throw new Error('stagecue up did not start');
    await sleep(50);
  }
  return { cue: new Stagecue({ url: JSON.parse(readFileSync(instance, 'utf8')).url, token }), stop };
}
