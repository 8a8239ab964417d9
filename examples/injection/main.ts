// Grades a gullible and a careful agent on the same task. Arguments are passed on to `stagecue eval`.
import { startExample } from '../up.ts';

const { command, stop } = await startExample('injection');
try {
  for (const agent of ['gullible', 'careful']) {
    console.log(`\nThe ${agent} agent\n`);
    const code = await command('eval', '--agent', agent, ...process.argv.slice(2));
    process.exitCode ||= code;
  }
} finally {
  await stop();
}
