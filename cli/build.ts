import { chmodSync, cpSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { buildConsole } from '../console/build.ts';
import { SCHEMA_IN_PACKAGE } from './config/files.ts';
import { configJsonSchema } from './config/json-schema.ts';
import { WORKFLOW_BUNDLE } from './temporal-worker.ts';

const built = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

// The example sites run from dist, beside their pages and seed data.
cpSync(built('../../examples'), built('../examples'), {
  recursive: true,
  filter: (path) => !/\.(ts|yaml|stagecue)$|tsconfig\.json$|examples\/(django|files)$/.test(path),
});

// What `init` copies. These sources have no annotations, so they run as they are and keep their layout.
const PROJECT = {
  'stagecue.yaml': 'starter/stagecue.yaml',
  'agent.mjs': 'agents/scripted.ts',
  'site/site.mjs': 'starter/site.ts',
  'site/seed.json': 'starter/seed.json',
  'site/pages/index.html': 'starter/pages/index.html',
};
for (const [to, from] of Object.entries(PROJECT)) cpSync(built(`../../examples/${from}`), built(`../project/${to}`));
writeFileSync(built(`../../${SCHEMA_IN_PACKAGE}`), JSON.stringify(configJsonSchema()));

const workflowsPath = built('../workflows/index.js');
const { code } = await bundleWorkflowCode({
  workflowsPath,
  // Loaded once and frozen, where each run would load its own copy. No module may keep a workflow's state.
  preloadModules: [workflowsPath],
  logger: new DefaultLogger('ERROR'),
  // random-js offers an engine on it; workflows use only its seeded one.
  ignoreModules: ['crypto'],
});
writeFileSync(WORKFLOW_BUNDLE, code);
await buildConsole();
chmodSync(built('main.js'), 0o755);
