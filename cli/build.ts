import { chmodSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { WORKFLOW_BUNDLE } from './temporal-worker.ts';

const built = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

const { code } = await bundleWorkflowCode({
  workflowsPath: built('../workflows/index.js'),
  logger: new DefaultLogger('ERROR'),
});
writeFileSync(WORKFLOW_BUNDLE, code);
chmodSync(built('main.js'), 0o755);
