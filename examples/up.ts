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

interface Example {
  cue: Stagecue;
  /** Runs a `stagecue` command on it, and gives the exit code. */
  command(...args: string[]): Promise<number>;
  stop(): Promise<void>;
}

/** `stagecue up` with an example's config, on free ports and a data folder that goes when it stops. */
export async function startExample(name: string): Promise<Example> {
  const data = mkdtempSync(join(tmpdir(), 'stagecue-example-'));
  const token = randomUUID();
  const main = inPackage('dist/cli/main.js');
  const env = { ...process.env, STAGECUE_TOKEN: token };
  const flags = ['--data', data, '--port', '0', '--console-port', '0'];
  const up = spawn(process.execPath, [main, 'up', inPackage(`examples/${name}/stagecue.yaml`), ...flags], {
    env,
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  const ended = once(up, 'exit').then(() => rmSync(data, { recursive: true }));
  const stop = (): Promise<void> => {
    // After SIGTERM it would wait for the rollouts that are left.
    up.kill('SIGINT');
    return ended;
  };
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop().then(() => process.exit(1)));

  const instance = join(data, 'instance.json');
  while (!existsSync(instance)) {
    if (up.exitCode !== null || up.signalCode) throw new Error('stagecue up did not start');
    await sleep(50);
  }
  const { url } = JSON.parse(readFileSync(instance, 'utf8'));
  const command = async (...args: string[]): Promise<number> => {
    const [code] = await once(
      spawn(process.execPath, [main, ...args, '--url', url], { env, stdio: 'inherit' }),
      'exit',
    );
    return code ?? 1;
  };
  return { cue: new Stagecue({ url, token }), command, stop };
}
