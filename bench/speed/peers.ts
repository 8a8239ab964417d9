// Installs the other programs on first use, and runs them on loopback.
import { execFileSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import getPort from 'get-port';
import which from 'which';
import { launch } from '../../test/support/processes.ts';
import { scratchDir } from '../../test/support/services.ts';
import { eventually } from '../../test/support/wait.ts';

export interface Peer {
  url: string;
  pid: number;
  stop(): Promise<unknown>;
}

const SCRATCH = fileURLToPath(new URL('../../.scratch', import.meta.url));
const WIREMOCK = '3.13.2';
const MITMPROXY = ['mitmproxy==11.0.2', 'lxml==6.0.2', 'cssselect==1.3.0'];

const install = (program: string, ...args: string[]): void => void execFileSync(program, args, { stdio: 'inherit' });

export function requirePrograms(debianPackages: Record<string, string>): void {
  const missing = Object.entries(debianPackages).flatMap(([program, name]) =>
    which.sync(program, { nothrow: true }) ? [] : name,
  );
  if (missing.length === 0) return;
  if (process.getuid?.() !== 0) throw new Error(`The benchmark needs: sudo apt-get install ${missing.join(' ')}`);
  install('apt-get', 'update', '-qq');
  install('apt-get', 'install', '-y', '-qq', ...missing);
}

/** Starts a program on a free port, and waits until it answers. */
export async function startPeer(commandFor: (port: number) => string[], env = {}): Promise<Peer> {
  const port = await getPort({ host: '127.0.0.1' });
  const running = launch(commandFor(port), { env: { PORT: String(port), ...env } });
  const url = `http://127.0.0.1:${port}`;
  await eventually(async () => running.isRunning() && (await fetch(url)).arrayBuffer(), 60_000);
  if (!running.isRunning()) throw new Error(`${commandFor(port).join(' ')} ended:\n${running.stdout}${running.stderr}`);
  return { url, pid: running.pid as number, stop: () => running.stop('SIGTERM') };
}

export const serverFile = (name: string): string => fileURLToPath(new URL(`servers/${name}`, import.meta.url));

/** One of the programs in servers/. */
export const startServer = (name: string, env = {}): Promise<Peer> =>
  startPeer(() => [process.execPath, '--import', import.meta.resolve('tsx'), serverFile(`${name}.ts`)], env);

function productPage(length: number): string {
  let items = '';
  for (let n = 0; items.length < length; n++)
    items += `<li class="product"><a href="/products/${n}">Product ${n}</a><p>A sturdy thing that ships in two days &amp; lasts.</p></li>\n`;
  return `<!doctype html><html><head><title>Shop <!--# echo var="request_id" --></title></head><body><ul>${items}</ul><div id="reviews"></div></body></html>`;
}

function startNginx(server: string, upstreams = ''): Promise<Peer> {
  requirePrograms({ nginx: 'nginx-light', wrk: 'wrk' });
  const dir = scratchDir();
  writeFileSync(join(dir, 'large'), 'x'.repeat(1_000_000));
  writeFileSync(join(dir, 'page'), productPage(100_000));
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${dir}/${kind};`,
  );
  return startPeer((port) => {
    const config = `daemon off; master_process off; pid ${dir}/pid; events { worker_connections 4096; }
      http { access_log off; sendfile on; keepalive_requests 1000000000; client_max_body_size 0; ${temporary.join(' ')}
        ${upstreams} server { listen 127.0.0.1:${port} backlog=4096; root ${dir}; ${server} } }`;
    writeFileSync(join(dir, 'nginx.conf'), config);
    return ['nginx', '-e', 'stderr', '-c', join(dir, 'nginx.conf')];
  });
}

/** A site that costs next to nothing: 1 MB at /large, 100 KB of HTML at /page and, different each time, at /changing, and 100 bytes of JSON elsewhere. /sink reads its body first. */
export const startInstantSite = (): Promise<Peer> =>
  startNginx(`default_type application/json; client_body_buffer_size 16m;
    location /.well-known/ { return 404; }
    location = /large { }
    location = /page { types { } default_type 'text/html; charset=utf-8'; }
    location = /changing { try_files /page =404; ssi on; types { } default_type text/html; charset utf-8; }
    location = /sink { proxy_pass http://127.0.0.1:$server_port/; proxy_pass_request_body off; proxy_set_header Content-Length ""; }
    location / { return 200 '${SMALL_ANSWER}'; }`);

const SMALL_ANSWER = JSON.stringify({ status: 'done', padding: 'x'.repeat(70) });

export const startNginxProxy = (site: Peer): Promise<Peer> =>
  startNginx(
    'location / { proxy_pass http://site; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; proxy_request_buffering off; proxy_buffer_size 64k; proxy_buffers 8 64k; client_body_buffer_size 64k; }',
    `upstream site { server ${new URL(site.url).host}; keepalive 64; keepalive_requests 1000000000; }`,
  );

export async function startWireMock(site: Peer): Promise<Peer> {
  const jar = join(SCRATCH, `wiremock-standalone-${WIREMOCK}.jar`);
  requirePrograms({ java: 'default-jre-headless', mvn: 'maven' });
  if (!existsSync(jar))
    install(
      'mvn',
      '-q',
      'dependency:copy',
      `-Dartifact=org.wiremock:wiremock-standalone:${WIREMOCK}`,
      `-DoutputDirectory=${SCRATCH}`,
    );
  // The settings that its manual gives for load tests.
  const tuned = ['--no-request-journal', '--disable-request-logging', '--disable-gzip', '--container-threads', '64'];
  return startPeer((port) => [
    'java',
    '-jar',
    jar,
    '--bind-address',
    '127.0.0.1',
    '--port',
    String(port),
    '--proxy-all',
    site.url,
    ...tuned,
  ]);
}

function startMitmdump(flagsFor: (port: number) => string[], env = {}): Promise<Peer> {
  const venv = join(SCRATCH, MITMPROXY.join('_').replaceAll('==', '-'));
  const program = join(venv, 'bin', 'mitmdump');
  if (!existsSync(program)) {
    install('python3', '-m', 'venv', '--clear', venv);
    install(join(venv, 'bin', 'pip'), 'install', '--quiet', ...MITMPROXY);
  }
  return startPeer((port) => [program, '--quiet', '--set', `confdir=${scratchDir()}`, ...flagsFor(port)], env);
}

export const startMitmproxy = (site: Peer): Promise<Peer> =>
  startMitmdump((port) => ['--mode', `reverse:${site.url}@127.0.0.1:${port}`]);

/** As a client's proxy, which sends every name to the site and rewrites the pages. It asks no real host for a certificate. */
export const startMitmproxyWithTls = (site: Peer): Promise<Peer> =>
  startMitmdump(
    (port) => [
      ...['--mode', `regular@127.0.0.1:${port}`, '--scripts', serverFile('rewriter.py')],
      ...['--set', 'connection_strategy=lazy', '--set', 'upstream_cert=false'],
    ],
    { SITE_PORT: new URL(site.url).port, PYTHONDONTWRITEBYTECODE: '1' },
  );

/** Debian's `webhook`, with one hook at /hooks/run that checks a bearer and runs `true`. */
export function startWebhook(secret: string): Promise<Peer> {
  requirePrograms({ webhook: 'webhook', wrk: 'wrk' });
  const hooks = join(scratchDir(), 'hooks.json');
  const match = { type: 'value', value: `Bearer ${secret}`, parameter: { source: 'header', name: 'Authorization' } };
  writeFileSync(
    hooks,
    JSON.stringify([
      {
        id: 'run',
        'execute-command': which.sync('true'),
        'trigger-rule': { match },
        'trigger-rule-mismatch-http-response-code': 401,
      },
    ]),
  );
  return startPeer((port) => ['webhook', '-hooks', hooks, '-ip', '127.0.0.1', '-port', String(port)]);
}
