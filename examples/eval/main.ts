// Starts the demo, and runs `stagecue eval` on its tasks. Arguments are passed on to that command.
import { startExample } from '../up.ts';

const { command, stop } = await startExample('booking');
try {
  process.exitCode = await command('eval', '--agent', 'booker', '--attempts', '2', ...process.argv.slice(2));
} finally {
  await stop();
}
