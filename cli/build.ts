import { chmodSync, cpSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { buildConsole } from '../console/build.ts';
import { WORKFLOW_BUNDLE } from './temporal-worker.ts';

const built = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

// The example sites run from dist, beside their pages and seed data.
cpSync(built('../../examples'), built('../examples'), {
  recursive: true,
  filter: (path) => !/\.(ts|yaml|stagecue)$|tsconfig\.json$/.test(path),
});

const { code } = await bundleWorkflowCode({
  workflowsPath: built('../workflows/index.js'),
  logger: new DefaultLogger('ERROR'),
  // random-js offers an engine on it; workflows use only its seeded one.
  ignoreModules: ['crypto'],
});
writeFileSync(WORKFLOW_BUNDLE, code);
await buildConsole();
chmodSync(built('main.js'), 0o755);
