import { Command, InvalidArgumentError, Option } from 'commander';
import { DEFAULT_DATA_DIR } from '../instance.ts';
import { DEFAULT_CONSOLE_PORT, DEFAULT_PORT } from '../serve/options.ts';

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('It must be a number from 0 (any free port) to 65535.');
}

function parseUrl(text: string): string {
  if (/^https?:\/\/[^?#]+$/.test(text) && URL.canParse(text)) return text.replace(/\/+$/, '');
  throw new InvalidArgumentError('It must be an http or https URL without a query.');
}

function addHosts(text: string, earlier: string[] = []): string[] {
  const names = text.split(',').map((name) => name.trim());
  if (names.every((name) => /^(https?:\/\/)?[\w.:[\]-]+\/?$/.test(name))) return [...earlier, ...names];
  throw new InvalidArgumentError('It must be a host name, such as gateway.example.com.');
}

/** `--public-url` can also be given as STAGECUE_PUBLIC_URL. An empty variable counts as not set. */
function option(flags: string, description: string): Option {
  const created = new Option(flags, description);
  const name = `STAGECUE_${created.name().toUpperCase().replaceAll('-', '_')}`;
  return process.env[name] === '' ? created : created.env(name);
}

const port = (flag: string, description: string): Option => option(`${flag} <port>`, description).argParser(parsePort);
const url = (flag: string, description: string): Option => option(`${flag} <url>`, description).argParser(parseUrl);

const everyProcess = (): Option[] => [
  option('--host <host>', 'the address to listen on').default('127.0.0.1'),
  option('--data <folder>', 'where generated secrets and local data are kept').default(DEFAULT_DATA_DIR),
  url('--public-url', "the gateway's address for agents and people"),
  url('--internal-url', "the gateway's address for sites, which read the clock there"),
  option('--host-suffix <name>', "a site's own host name is <app>--<env>.<name> (default: localhost)"),
];

const copyFolder = (): Option =>
  option('--copy-folder <folder>', "where rollouts' copies of sites are kept (default: copies, in the data folder)");

const everyGateway = (): Option[] => [
  port('--port', "the gateway's port; 0 takes a free one").default(DEFAULT_PORT),
  ...everyProcess(),
  option('--allow-host <name>', 'another host name to answer to; repeat it, or use commas').argParser(addHosts),
  port('--webhook-port', 'also serve the webhook addresses, and nothing else, on this port'),
  url('--webhook-url', 'the address at which senders reach the webhooks'),
  port('--console-port', `the console's port (default: ${DEFAULT_CONSOLE_PORT}, or a free one)`),
  option('--console-host <host>', "the console's address").default('127.0.0.1'),
  url('--temporal-ui', 'the Temporal UI that the console links to'),
  new Option('--replace-secret-key', 'accept a new STAGECUE_SECRET_KEY, voiding the secrets made under the old one'),
];

function serving(name: 'up' | 'gateway' | 'worker', description: string, options: Option[]): Command {
  const command = new Command(name)
    .description(description)
    .argument('[file]', 'the config file (default: stagecue.yaml, if there is one)');
  for (const each of options) command.addOption(each);
  return command.action(async (file, given) => (await import('../serve/commands.ts'))[name](file, given));
}

export const upCommand = (): Command =>
  serving('up', 'run everything in one process, with Temporal and Postgres', [
    ...everyGateway(),
    copyFolder(),
    new Option('--reset', "play the file's env from its beginning, unless the last run was killed"),
  ]);

export const gatewayCommand = (): Command =>
  serving('gateway', 'run a gateway on TEMPORAL_ADDRESS and DATABASE_URL', everyGateway());

export const workerCommand = (): Command =>
  serving('worker', 'run a worker on TEMPORAL_ADDRESS and DATABASE_URL', [
    ...everyProcess(),
    copyFolder(),
    option('--worker-host <name>', 'the host name or address at which gateways reach the copies that it runs'),
    port('--metrics-port', 'serve /healthz and /metrics on this port'),
  ]);
