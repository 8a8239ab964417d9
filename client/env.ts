import { type PlaywrightOptions, playwrightOptions, proxyUrl } from '../api/proxy.ts';
import type { EnvDetail, EnvSummary, NewRollout, SettleReport, TimelineEvent, TrajectoryLine } from '../api/shapes.ts';
import { type FollowOptions, type Update, watch } from './follow.ts';
import { type Answer, type Body, type EnvRouteName, type Query, ROUTES } from './routes.ts';
import type { Call, CallOptions, Input, KeyedOptions, Transport } from './transport.ts';

type Sender<Name extends EnvRouteName> = [Body<Name>] extends [never]
  ? (options?: CallOptions) => Promise<Answer<Name>>
  : object extends Body<Name>
    ? (body?: Body<Name>, options?: CallOptions) => Promise<Answer<Name>>
    : (body: Body<Name>, options?: CallOptions) => Promise<Answer<Name>>;

/** An env or rollout, by id. Making one calls nothing. */
export class Env {
  readonly id: string;
  readonly #transport: Transport;

  constructor(transport: Transport, id: string) {
    this.id = id;
    this.#transport = transport;
  }

  readonly triggers = {
    register: this.sender('register'),
    remove: this.sender('remove'),
    clear: this.sender('clear'),
    configure: this.sender('configure'),
    explain: this.sender('explain'),
    test: this.sender('test'),
    state: (query?: Query<'state'>, options?: CallOptions) => this.call('state', { ...options, query }),
  };

  readonly clock = {
    state: this.sender('clock'),
    set: this.sender('setTime'),
    advance: this.sender('advance'),
    setRate: this.sender('setRate'),
    next: this.sender('next'),
    clear: this.sender('clearClock'),
  };

  readonly tools = {
    state: this.sender('tools'),
    enable: this.sender('enableTools'),
    disable: this.sender('disableTools'),
    /** As an agent would, so triggers see it. */
    call: (name: string, args?: Record<string, unknown>, options?: CallOptions) =>
      this.call('step', { ...options, body: { action: 'call_tool', tool_name: name, arguments: args } }),
  };

  /** Any route of this env, by its name in the route table. */
  call<Name extends EnvRouteName>(name: Name, input?: Input<Name>): Promise<Answer<Name>> {
    return this.#transport.call(name, { ...input, env: this.id } as Call<Name>);
  }

  get(options?: CallOptions): Promise<EnvDetail> {
    return this.#transport.call('getEnv', { ...options, id: this.id });
  }

  /** Creates the env, or brings it in line with the document. */
  put(body: Body<'putEnv'>, options?: CallOptions): Promise<EnvDetail> {
    return this.#transport.call('putEnv', { ...options, id: this.id, body });
  }

  async delete(options?: CallOptions): Promise<void> {
    await this.#transport.call('deleteEnv', { ...options, id: this.id });
  }

  async createRollout(body?: Body<'createRollout'>, options?: KeyedOptions): Promise<Rollout> {
    return new Rollout(this.#transport, await this.#transport.call('createRollout', { ...options, id: this.id, body }));
  }

  async rollouts(options?: CallOptions): Promise<Rollout[]> {
    const { envs } = await this.#transport.call('listEnvs', { ...options, query: { parent: this.id } });
    return envs.map((summary) => new Rollout(this.#transport, summary));
  }

  /** Waits until nothing is in flight. Check `valid` before grading. */
  settle(body?: Body<'settle'>, options?: CallOptions): Promise<SettleReport> {
    return this.call('settle', { ...options, body });
  }

  reset(options?: CallOptions): Promise<Answer<'reset'>> {
    return this.call('reset', options);
  }

  /** Closes a rollout, grades it, keeps its episode and frees it. Safe to repeat. */
  finish(body?: Body<'finish'>, options?: CallOptions): Promise<Answer<'finish'>> {
    return this.#transport.call('finish', { ...options, id: this.id, body });
  }

  /** The headers with which a request acts as `role`. */
  async roleHeaders(role: string, options?: CallOptions): Promise<Record<string, string>> {
    const { key } = await this.#transport.call('roleKey', { ...options, id: this.id, role });
    return { 'AgentEnv-Role': role, 'AgentEnv-Role-Key': key };
  }

  async trajectory(options?: CallOptions): Promise<TrajectoryLine[]> {
    const text = await this.call('trajectory', options);
    return text.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
  }

  /** The firing log, then each new event, through resets, clears and outages. */
  async *follow(options?: FollowOptions): AsyncGenerator<TimelineEvent> {
    for await (const update of this.watch(options)) if (update.type === 'event') yield update.event;
  }

  /** As `follow`, with word of clears and outages, and the trajectory if asked. */
  watch({ trajectory = false, ...options }: FollowOptions & { trajectory?: boolean } = {}): AsyncGenerator<Update> {
    return watch(
      (query) => this.call('timeline', { query, signal: options.signal, headers: options.headers }),
      trajectory,
      options,
    );
  }

  private sender<Name extends EnvRouteName>(name: Name): Sender<Name> {
    const takesBody = 'body' in ROUTES[name];
    const send = (first?: object, options?: CallOptions) =>
      this.call(name, (takesBody ? { ...options, body: first } : first) as Input<Name>);
    return send as Sender<Name>;
  }
}

/** An isolated copy of an env, with the addresses to hand to an agent. */
export class Rollout extends Env {
  readonly url: string;
  readonly sites: EnvSummary['sites'];
  readonly hosts: EnvSummary['hosts'];
  /** Each site that has a real host name, as a client of `proxy` reaches it. */
  readonly domains: EnvSummary['domains'];
  readonly proxy: EnvSummary['proxy'];
  /** Upstreams whose state other envs see too. */
  readonly shared: string[];
  /** Its task's. Only the rollout that `createRollout` gives has it. */
  readonly prompt?: string;
  readonly #summary: NewRollout;

  constructor(transport: Transport, summary: NewRollout) {
    super(transport, summary.id);
    this.url = summary.url;
    this.sites = summary.sites;
    this.hosts = summary.hosts;
    this.domains = summary.domains;
    this.proxy = summary.proxy;
    this.shared = summary.shared ?? [];
    this.prompt = summary.prompt;
    this.#summary = summary;
  }

  /** For `browser.newContext` or `browser.newPage`, to browse the sites at their real host names. */
  playwrightOptions(): PlaywrightOptions {
    return playwrightOptions(this);
  }

  /** For `HTTPS_PROXY` and `HTTP_PROXY`, with the credentials in it. */
  get proxyUrl(): string {
    return proxyUrl(this);
  }

  /** As the gateway described it. */
  toJSON(): NewRollout {
    return this.#summary;
  }
}
