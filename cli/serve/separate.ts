// A gateway or a worker in a process of its own, on outside services.
import type { Logger } from 'pino';
import { envsWithoutGateway } from '../../gateway/index.ts';
import { type Config, loadIfAny } from '../config/load.ts';
import { watchConfig } from '../config/watch.ts';
import { UserError } from '../errors.ts';
import { variable } from '../variables.ts';
import { type Applied, applyConfig, applyFirst, reportEdit } from './apply.ts';
import { printRows, siteRows } from './banner.ts';
import { type Connected, connect } from './connect.ts';
import type { Lifetime } from './lifetime.ts';
import { DEFAULT_PORT, type GatewayFlags, type WorkerFlags } from './options.ts';
import { controlToken } from './secrets.ts';
import { envDocumentOf, hostedElsewhere } from './upstreams.ts';

function connectOutside(life: Lifetime, log: Logger): Promise<Connected> {
  const url = variable('DATABASE_URL');
  if (!url)
    throw new UserError('DATABASE_URL is not set. Set it, or use "stagecue up", which brings its own Postgres.');
  return connect(life, { database: { url } }, log);
}

export async function startLoneGateway(
  life: Lifetime,
  log: Logger,
  file: string | undefined,
  flags: GatewayFlags,
): Promise<void> {
  const config = loadIfAny(file);
  const document = config && (await envDocumentOf(config, hostedElsewhere, log));
  const [services, { runFront }] = [await connectOutside(life, log), await import('./gateway.ts')];
  const token = controlToken(flags.data);
  const front = await runFront(life, services, { ...flags, token: token.value, config });
  const applied = await applyFirst(front, document, log);
  front.markReady();
  // No secret is shown: this output usually ends up in a log store.
  printRows('The gateway is up.', [
    ...siteRows(applied),
    ['Console', front.consoleUrl],
    ['Temporal UI', flags.temporalUi],
    ['Gateway', front.gateway.url],
    ['Webhooks', front.webhookUrl],
    ['Token', `in ${token.place}`],
  ]);

  const reload = async (edited: Config): Promise<Applied> =>
    applyConfig(front, edited, await envDocumentOf(edited, hostedElsewhere, log), log);
  if (config) life.defer(watchConfig(config, log, reload, (refusal) => reportEdit(front, refusal)));
}

export async function startLoneWorker(
  life: Lifetime,
  log: Logger,
  file: string | undefined,
  flags: WorkerFlags,
): Promise<void> {
  let config = loadIfAny(file);
  const [services, { runWorker, serveMetrics }] = [await connectOutside(life, log), await import('./worker.ts')];
  const { host, metricsPort: port, publicUrl = `http://127.0.0.1:${DEFAULT_PORT}` } = flags;
  const token = controlToken(flags.data).value;
  const setting = { ...flags, config: () => config, publicUrl, copyHost: host };
  await runWorker(life, services, setting, envsWithoutGateway(services, { ...setting, token }));
  const metricsUrl = port === undefined ? undefined : await serveMetrics(life, services, { host, port, token });
  printRows('The worker is up.', [
    ['Task queue', services.taskQueue],
    ['Metrics', metricsUrl && `${metricsUrl}/metrics`],
  ]);

  const reload = (edited: Config): void => {
    config = edited;
  };
  if (config) life.defer(watchConfig(config, log, reload));
}
