import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import getPort from 'get-port';
import type { Logger } from 'pino';
import { fillIn, fillInValues } from '../../activities/copies/recipe.ts';
import type { Upstream } from '../../api/env-document.ts';
import { addressOf, isListening } from '../../lib/ports.ts';
import type { Config } from '../config/load.ts';
import { copySettings } from '../config/programs.ts';
import { type Child, startChild } from '../embedded/children.ts';
import { keptSecret } from '../embedded/data-secrets.ts';
import { UserError } from '../errors.ts';
import { inherited, type Listed, listedIn } from './entries.ts';
import { requireFreePort } from './ports.ts';
import { type Host, withoutCommand } from './upstreams.ts';

const LOOPBACK = '127.0.0.1';

const nameOf = ({ kind, name }: Listed): string => `${kind}-${name}`;

/** The same port at every start, unless something else has taken it. */
async function keptUrl(folder: string, { kind }: Listed): Promise<string> {
  const file = join(folder, 'port');
  const kept = existsSync(file) ? Number(readFileSync(file, 'utf8')) : 0;
  const port = await getPort({ host: LOOPBACK, port: kept || undefined });
  writeFileSync(file, String(port));
  return `http://${LOOPBACK}:${port}${kind === 'server' ? '/mcp' : ''}`;
}

interface Running {
  settings: string;
  upstream: Upstream;
  child: Child;
}

/** The sites and servers that `up` runs. */
export class Hosted {
  private readonly running = new Map<string, Running>();
  /** Kept while a command is replaced, so that the gateway's address for it stays good. */
  private readonly urls = new Map<string, string>();

  constructor(
    private readonly dataDir: string,
    private readonly log: Logger,
    private readonly signal: AbortSignal,
  ) {}

  /** Starts a command, unless it runs already with the same settings. */
  readonly host: Host = async (listed, config) => {
    const name = nameOf(listed);
    const settings = JSON.stringify(listed.settings);
    const before = this.running.get(name);
    if (before?.settings === settings) return before.upstream;
    await this.stop(name);
    try {
      const started = await this.start(listed, config);
      this.running.set(name, { ...started, settings });
      return started.upstream;
    } catch (error) {
      throw error instanceof UserError ? config.source.errorAt([...listed.path, 'command'], error.message) : error;
    }
  };

  /** Stops every command that `config` does not have. */
  async keepOnly(config?: Config): Promise<void> {
    const wanted = (config ? listedIn(config) : [])
      .filter(({ settings }) => settings.command && !copySettings(settings))
      .map(nameOf);
    await Promise.all([...this.running.keys()].filter((name) => !wanted.includes(name)).map((name) => this.stop(name)));
  }

  private async stop(name: string): Promise<void> {
    await this.running.get(name)?.child.stop();
    this.running.delete(name);
  }

  private async start(listed: Listed, config: Config): Promise<Omit<Running, 'settings'>> {
    const { settings } = listed;
    const name = nameOf(listed);
    const folder = join(this.dataDir, `${listed.kind}s`, listed.name);
    mkdirSync(join(folder, 'data'), { recursive: true, mode: 0o700 });
    if (!settings.url && !this.urls.has(name)) this.urls.set(name, await keptUrl(folder, listed));
    const upstream = {
      ...withoutCommand(settings),
      url: settings.url ?? (this.urls.get(name) as string),
      controlToken: settings.controlToken ?? keptSecret(folder, 'control-token'),
      roleKey: settings.roleKey ?? keptSecret(folder, 'role-key'),
    };
    const { host, port } = addressOf(upstream.url);
    // Otherwise whatever has the port would pass for the command.
    await requireFreePort(host, port, 'its url');
    const places = { port, dir: join(folder, 'data') };
    const env = {
      ...inherited(config),
      WEBSITE_SESSION_SECRET: keptSecret(folder, 'session-secret'),
      WEBSITE_DATA_DIR: places.dir,
      ...fillInValues(settings.env ?? {}, places),
      HOST: host,
      PORT: String(port),
      WEBSITE_ROLE_KEY: upstream.roleKey,
      AGENTENV_CONTROL_TOKEN: upstream.controlToken,
    };
    const child = await startChild(this.dataDir, {
      name,
      command: (settings.command as string[]).map((word) => fillIn(word, places)),
      options: { cwd: config.dir, env },
      isReady: () => isListening(upstream.url),
      readiness: `listening on PORT (${port})`,
      signal: this.signal,
      onDeath: (cause) => this.log.warn(cause),
    });
    return { upstream, child };
  }
}
