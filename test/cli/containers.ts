// Runs the services of docker-compose.yml as processes. Their folders move under one root, and every address becomes a
// free loopback port.
import assert from 'node:assert/strict';
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { parseEnv } from 'node:util';
import { parse } from 'yaml';
import { findTemporal } from '../../cli/embedded/temporal.ts';
import { unusedPort } from '../support/ports.ts';
import { launch, run, whenReady } from '../support/processes.ts';
import { eventually } from '../support/wait.ts';
import { ROOT } from './support.ts';

export const readYaml = (path) => parse(readFileSync(join(ROOT, path), 'utf8'), { merge: true });
export const { services } = readYaml('docker-compose.yml');

const PORTS = [5432, 7233, 7400, 7401, 7402, 7403, 8000];

/** `given` has the ports of the services that are running already. */
export async function containersIn(root, given = {}) {
  const ports = { ...given };
  for (const port of PORTS) ports[port] ??= await unusedPort();
  const local = (text) =>
    String(text)
      .replace(/\$\{\w+:-(.*?)\}/g, '$1')
      .replaceAll('$$', '$')
      .replace(/(?<=^|[= "])\/(app|secrets|site-data|deploy|etc\/temporal|usr\/local)\b/g, (path) => root + path)
      .replace(/\b(gateway|booking|temporal|postgres)(?=:\d)|(?<=^|--ep )postgres(?= |$)|0\.0\.0\.0/g, '127.0.0.1')
      .replace(new RegExp(`(?<=^|[: ])(${PORTS.join('|')})\\b`, 'g'), (port) => ports[port]);

  for (const folder of ['/site-data', '/usr/local/bin']) mkdirSync(local(folder), { recursive: true });
  cpSync(join(ROOT, 'deploy'), local('/app/deploy'), { recursive: true });
  symlinkSync(local('/app/deploy'), local('/deploy'));
  symlinkSync(local('/app/dist/cli/main.js'), local('/usr/local/bin/stagecue'));
  const programs = [local('/usr/local/bin'), dirname(await findTemporal(console.log)), process.env.PATH];

  /** The arguments of `launch`, for the service's own command or for `words`. */
  function commandIn(name, extra = {}, words = undefined): [string[], any] {
    const { environment = {}, env_file = [], entrypoint = [], command } = services[name];
    const files = env_file.map(({ path }) => join(root, path)).filter(existsSync);
    const env = {
      PATH: programs.join(delimiter),
      ...parseEnv(files.map((file) => readFileSync(file, 'utf8')).join('\n')),
      ...Object.fromEntries(Object.entries(environment).map(([key, value]) => [key, local(value)])),
      ...extra,
    };
    return [(words ?? [...entrypoint, ...command]).map(local), { cwd: local('/app'), env }];
  }

  async function exec(name, words, extra?) {
    const { code, stdout, stderr } = await run(...commandIn(name, extra, words));
    assert.equal(code, 0, stdout + stderr);
    return stdout;
  }

  const running = [];
  function start(name, extra?) {
    running.push(launch(...commandIn(name, extra)));
    return running.at(-1);
  }
  const healthy = (name) => eventually(() => exec(name, services[name].healthcheck.test.slice(1)), 150_000);

  return {
    ports,
    local,
    running,
    commandIn,
    exec,
    start,
    passwordFile: local(services.postgres.environment.POSTGRES_PASSWORD_FILE),
    databaseUrlFile: local(services.gateway.environment.DATABASE_URL_FILE),
    /** Runs a service that ends by itself. */
    complete: (name, extra?) => exec(name, undefined, extra),
    async startStagecue(extra?) {
      start('booking');
      await healthy('booking');
      const [gateway, worker] = await Promise.all(['gateway', 'worker'].map((name) => whenReady(start(name, extra))));
      await Promise.all([healthy('gateway'), healthy('worker')]);
      return { gateway, worker };
    },
    /** As Compose does, it stops what depends on a service before that service. */
    async stop() {
      for (const service of running.splice(0).reverse()) await service.stop('SIGTERM');
    },
  };
}
