import type { Logger } from 'pino';
import { DEFAULT_ENV, type EnvDocument } from '../../api/env-document.ts';
import type { EnvDetail } from '../../api/shapes.ts';
import { sentence } from '../../lib/issues.ts';
import { saveRefusedEdit } from '../../store/envs/status.ts';
import type { AppliedAutomation } from '../../webhooks/index.ts';
import type { Config } from '../config/load.ts';
import { located } from '../config/source.ts';
import type { Front } from './gateway.ts';

export interface Applied {
  env?: EnvDetail & { created: boolean };
  automations: AppliedAutomation[];
}

/** Checked first, so that an edit with a wrong env changes no trigger. */
async function requireEnvs({ gateway }: Front, { settings, source }: Config): Promise<void> {
  for (const [name, { env }] of Object.entries(settings.automations ?? {})) {
    if (!env || env === DEFAULT_ENV || (await gateway.envs.exists(env))) continue;
    const path = ['automations', name, 'env'];
    throw source.errorAt(path, sentence(path, `names unknown env '${env}'; create it first, or use '${DEFAULT_ENV}'`));
  }
}

export async function applyConfig(front: Front, config: Config, document: EnvDocument, log: Logger): Promise<Applied> {
  const lastGood = front.config;
  front.config = config;
  try {
    await requireEnvs(front, config);
    const env = await front.gateway.envs.declare(DEFAULT_ENV, document);
    for (const warning of env.warnings ?? []) log.warn(warning);
    return { env, automations: await front.webhooks.applyConfig(config.settings.automations) };
  } catch (error) {
    front.config = lastGood;
    throw located(config.source, error);
  }
}

/** For the console. With no reason, the file is in force. */
export const reportEdit = ({ gateway }: Front, refusal?: string): Promise<void> =>
  saveRefusedEdit(gateway.envs.admin.db, DEFAULT_ENV, refusal);

/** A process without a file leaves alone what one with a file declared. */
export async function applyFirst(front: Front, document: EnvDocument | undefined, log: Logger): Promise<Applied> {
  if (front.config && document) {
    const applied = await applyConfig(front, front.config, document, log);
    await reportEdit(front);
    return applied;
  }
  if (!(await front.gateway.envs.exists(DEFAULT_ENV))) await front.gateway.envs.declare(DEFAULT_ENV, {});
  return { automations: [] };
}
