import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { DEFAULT_ENV } from '../../api/env-document.ts';
import { repeat } from '../../lib/repeat.ts';
import { type Config, loadIfAny } from '../config/load.ts';
import { watchConfig } from '../config/watch.ts';
import { type Child, lockDataDir, stopOrphans } from '../embedded/children.ts';
import { trimLogs } from '../embedded/logs.ts';
import { startPostgres } from '../embedded/postgres.ts';
import { startTemporal } from '../embedded/temporal.ts';
import { briefCauseOf, UserError } from '../errors.ts';
import { publishInstance, wasKilled } from '../instance.ts';
import { variable } from '../variables.ts';
import { type Applied, applyConfig, applyFirst, reportEdit } from './apply.ts';
import { automationRows, printRows, type Row, resetLine, siteRows } from './banner.ts';
import { Hosted } from './hosted.ts';
import { type Lifetime, together } from './lifetime.ts';
import type { UpFlags } from './options.ts';
import { requireFreePort } from './ports.ts';
import { controlToken } from './secrets.ts';
import { envDocumentOf } from './upstreams.ts';

const HEALTH_PATIENCE_MS = 30_000;
const TRIM_LOGS_MS = 5000;

function claimDataDir(life: Lifetime, given: string): string {
  const dataDir = resolve(given);
  try {
    const isNew = !existsSync(dataDir);
    mkdirSync(dataDir, { recursive: true });
    // It holds secrets, and is usually inside a repository.
    if (isNew) writeFileSync(join(dataDir, '.gitignore'), '*\n');
    life.defer(lockDataDir(dataDir));
    return dataDir;
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(`Cannot keep data in ${given} (${briefCauseOf(error)}). Pass another --data.`);
  }
}

async function untilHealthy(life: Lifetime, url: string, log: Logger): Promise<void> {
  for (const deadline = Date.now() + HEALTH_PATIENCE_MS; ; await sleep(25)) {
    life.signal.throwIfAborted();
    const response = await fetch(`${url}/healthz`);
    const parts = await response.text();
    if (response.ok) return;
    if (Date.now() > deadline) return log.warn(`Not every part is healthy yet: ${parts}`);
  }
}

export async function startUp(life: Lifetime, log: Logger, file: string | undefined, flags: UpFlags): Promise<void> {
  const config = loadIfAny(file);
  const dataDir = claimDataDir(life, flags.data);
  await requireFreePort(flags.host, flags.port, '--port');
  const token = controlToken(flags.data);
  await stopOrphans(dataDir);
  life.defer(repeat('trim the logs', TRIM_LOGS_MS, log, () => trimLogs(dataDir)).stop);

  const owned = async <T extends Child>(starting: Promise<T>): Promise<T> => {
    const child = await starting;
    life.defer(child.stop);
    return child;
  };
  const hosted = new Hosted(dataDir, log, life.signal);
  life.defer(() => hosted.keepOnly());
  const databaseUrl = variable('DATABASE_URL');
  const [temporal, postgres, document, { connect }, { runFront }, { runWorker }] = await together([
    process.env.TEMPORAL_ADDRESS ? undefined : owned(startTemporal(dataDir, (line) => log.info(line))),
    databaseUrl ? undefined : owned(startPostgres(dataDir)),
    config && envDocumentOf(config, hosted.host, log),
    // Loading these takes about as long as starting the others, so it waits until they are under way.
    sleep(100).then(() => import('./connect.ts')),
    sleep(100).then(() => import('./gateway.ts')),
    sleep(100).then(() => import('./worker.ts')),
  ]);
  life.signal.throwIfAborted();

  const database = postgres ? { ...postgres, isPrivate: true } : { url: databaseUrl as string };
  const services = await connect(life, { database, temporal: temporal?.address }, log);
  const temporalUi = flags.temporalUi ?? temporal?.uiUrl;
  const diesWithPostgres = postgres !== undefined;
  const front = await runFront(life, services, { ...flags, token: token.value, config, temporalUi, diesWithPostgres });
  const { gateway } = front;
  const operatorUrls = [front.consoleUrl, temporalUi];
  const setting = {
    ...flags,
    config: () => front.config,
    publicUrl: gateway.publicUrl,
    operatorUrls,
    copyHost: '127.0.0.1',
  };
  await runWorker(life, services, setting, gateway.envs, { isAlone: true });
  // The gateway stops first, since its barriers wait for the worker.
  life.defer(front.stop);
  life.signal.throwIfAborted();

  const applied = await applyFirst(front, document, log);
  if (flags.reset && wasKilled(dataDir)) log.info('The last run was killed, so its env goes on where it was');
  else if (flags.reset && !applied.env?.created) await gateway.envs.reset(DEFAULT_ENV);
  front.markReady();
  await untilHealthy(life, gateway.url, log);
  life.defer(publishInstance(dataDir, { url: gateway.url, console: front.consoleUrl, temporalUi }));

  const rowsOf = (now: Applied): Row[] => [...siteRows(now), ...automationRows(now, front.config)];
  let rows = rowsOf(applied);
  printRows('Stagecue is up. Ctrl-C stops it.', [
    ...siteRows(applied),
    ['Console', front.consoleUrl + front.signInPath],
    ['Temporal UI', temporalUi],
    ['Gateway', gateway.publicUrl],
    ['Webhooks', front.webhookUrl],
    ['Token', `in ${token.place}`],
    ...automationRows(applied, config),
    ['Play again', resetLine(gateway.url, token)],
  ]);

  async function reload(edited: Config): Promise<void> {
    try {
      const editedDocument = await envDocumentOf(edited, hosted.host, log);
      const known = new Set(rows.map(String));
      rows = rowsOf(await applyConfig(front, edited, editedDocument, log));
      const added = rows.filter((row) => row[1] && !known.has(String(row)));
      if (added.length > 0) printRows('New addresses:', added);
    } catch (error) {
      await envDocumentOf(front.config as Config, hosted.host, log).catch((failure) =>
        log.error(briefCauseOf(failure)),
      );
      throw error;
    } finally {
      await hosted.keepOnly(front.config);
    }
  }
  if (config) life.defer(watchConfig(config, log, reload, (refusal) => reportEdit(front, refusal)));
}
