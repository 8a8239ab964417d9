import { resolve } from 'node:path';
import Koa from 'koa';
import { createEnvActivities } from '../../activities/actions/index.ts';
import { createRunActivities } from '../../activities/agents/runs/index.ts';
import { CopyFolders } from '../../activities/copies/folders.ts';
import { createCopyActivities } from '../../activities/copies/index.ts';
import { createLifecycleActivities } from '../../activities/lifecycle/index.ts';
import type { Agents } from '../../api/automations/agents.ts';
import type { Envs } from '../../envs/index.ts';
import { type ListenOptions, listen } from '../../lib/listener.ts';
import { bearerToken, matchesHash, sha256 } from '../../lib/secrets.ts';
import { briefCauseOf, UserError } from '../errors.ts';
import { startTemporalWorker } from '../temporal-worker.ts';
import { copyFolderOf, readBackstage, type WorkerSetting } from './backstage.ts';
import type { Connected } from './connect.ts';
import type { Lifetime } from './lifetime.ts';
import { listenError } from './ports.ts';
import { recipesIn } from './recipes.ts';
import { RunIntake, windDown } from './winding-down.ts';

export async function runWorker(
  life: Lifetime,
  services: Connected,
  setting: WorkerSetting,
  envs: Envs,
  options?: { isAlone: boolean },
): Promise<void> {
  const { activities, drain } = createEnvActivities({ ...services, invite: envs.invite });
  const agents = (): Agents => setting.config()?.agents ?? {};
  const backstage = () => readBackstage(services, setting);
  const receivers = () => setting.config()?.settings.receivers ?? {};
  const intake = new RunIntake();
  const runs = createRunActivities({ ...services, agents, receivers, envs, backstage, admit: intake.admit });
  const copies = createCopyActivities(envs.admin, () => recipesIn(setting.config()), {
    folders: new CopyFolders(copyFolderOf(setting), services.taskQueue, resolve(setting.data)),
    host: setting.copyHost,
    reachedAt: setting.workerHost,
  });
  const all = { ...activities, ...runs, ...copies.activities, ...createLifecycleActivities(envs.admin) };
  const worker = await startTemporalWorker(services, all, options).catch((error) => {
    const { connectionOptions, namespace = 'default' } = services.temporalConfig;
    const place = `${connectionOptions.address ?? 'localhost:7233'}, namespace ${namespace}`;
    // The native client nests its errors, and the last message is the plain one.
    const cause = briefCauseOf(error).replace(/^.*message: "([^"]+)".*$/, '$1');
    throw new UserError(`Cannot use Temporal at ${place} (${cause}). Start it, or fix TEMPORAL_ADDRESS.`);
  });
  worker.running.catch(life.fail);
  copies.keepPools();
  life.windDownWith(() => windDown(intake, copies, services.log, life.signal));
  life.defer(() => Promise.all([worker.stop(), drain().then(copies.stop)]));
}

/** A lone worker's /healthz and /metrics. Gives their address. */
export async function serveMetrics(
  life: Lifetime,
  { db, metrics, temporal }: Connected,
  { token, ...address }: ListenOptions & { token: string },
): Promise<string> {
  const answers = (call: Promise<unknown>): Promise<boolean> => call.then(Boolean, () => false);
  const app = new Koa().use(async (ctx) => {
    if (ctx.path === '/healthz') {
      const [postgres, reached] = await Promise.all([
        answers(db.query('select 1')),
        answers(temporal.withDeadline(Date.now() + 2000, () => temporal.workflowService.getSystemInfo({}))),
      ]);
      ctx.body = { ok: postgres && reached, postgres, temporal: reached };
      ctx.status = postgres && reached ? 200 : 503;
    } else if (ctx.path === '/metrics') {
      if (!matchesHash(bearerToken(ctx.get('authorization')) ?? '', sha256(token))) ctx.throw(401);
      ctx.type = metrics.contentType;
      ctx.body = await metrics.metrics();
    }
  });
  const listener = await listen(address, app.callback()).catch((error) => {
    throw listenError(error, address.host, address.port, '--metrics-port');
  });
  life.defer(() => listener.close(0));
  return listener.url;
}
