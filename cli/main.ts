#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { accountCommand } from './commands/account.ts';
import { automationCommand } from './commands/automation.ts';
import { episodeCommand } from './commands/episode.ts';
import { evalCommand, evaluationCommand } from './commands/eval.ts';
import { explainCommand } from './commands/explain.ts';
import { initCommand } from './commands/init.ts';
import { openapiCommand } from './commands/openapi.ts';
import { rolloutCommand } from './commands/rollout.ts';
import { runCommand } from './commands/run.ts';
import { gatewayCommand, upCommand, workerCommand } from './commands/serve.ts';
import { siteCommand } from './commands/site.ts';
import { tailCommand } from './commands/tail.ts';
import { taskCommand } from './commands/task.ts';
import { validateCommand } from './commands/validate.ts';
import { UserError } from './errors.ts';

// A command loads what it needs when it runs, so that the others start fast.
const COMMANDS = [
  initCommand,
  validateCommand,
  upCommand,
  gatewayCommand,
  workerCommand,
  tailCommand,
  explainCommand,
  rolloutCommand,
  taskCommand,
  episodeCommand,
  evalCommand,
  evaluationCommand,
  automationCommand,
  runCommand,
  accountCommand,
  openapiCommand,
  siteCommand,
];

const { version, description } = createRequire(import.meta.url)('stagecue/package.json');
const program = new Command('stagecue').description(description).version(version);
for (const command of COMMANDS) program.addCommand(command());

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof UserError ? error.message : error);
  process.exitCode = 1;
}
