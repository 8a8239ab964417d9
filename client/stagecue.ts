import type { AutomationView } from '../api/automations/views.ts';
import { DEFAULT_ENV } from '../api/env-document.ts';
import type { EpisodeSummary } from '../api/episodes.ts';
import type { Evaluation, EvaluationResults } from '../api/evaluations.ts';
import type { EnvSummary } from '../api/shapes.ts';
import { Automation, PAGE_SIZE } from './automation.ts';
import { Env } from './env.ts';
import { type EvaluationWaitOptions, waitForEvaluation } from './evaluation.ts';
import type { Answer, Body, Params, Query, RouteName } from './routes.ts';
import { type Call, type CallOptions, type ClientOptions, type KeyedOptions, Transport } from './transport.ts';

export class Stagecue {
  readonly url: string;
  readonly #transport: Transport;

  constructor(options: ClientOptions) {
    this.#transport = new Transport(options);
    this.url = this.#transport.url;
  }

  /** Any route, by its name in the route table. The path's parameters go beside `query` and `body`. */
  call<Name extends RouteName>(
    name: Name,
    ...[call]: object extends Params<Name> ? [Call<Name>?] : [Call<Name>]
  ): Promise<Answer<Name>> {
    return this.#transport.call(name, call ?? ({} as Call<Name>));
  }

  env(id = DEFAULT_ENV): Env {
    return new Env(this.#transport, id);
  }

  /** As PEM: what the clients of a rollout's proxy are to trust. */
  proxyCertificate(options?: CallOptions): Promise<string> {
    return this.call('proxyCertificate', options);
  }

  /** Every env and rollout, oldest first. */
  async envs(options?: CallOptions): Promise<EnvSummary[]> {
    return (await this.call('listEnvs', options)).envs;
  }

  /** Newest first. */
  async *episodes(
    filter?: Omit<Query<'listEpisodes'>, 'cursor' | 'limit'>,
    options?: CallOptions,
  ): AsyncGenerator<EpisodeSummary> {
    let cursor: string | undefined;
    do {
      const page = await this.call('listEpisodes', { ...options, query: { ...filter, limit: PAGE_SIZE, cursor } });
      yield* page.episodes;
      cursor = page.next ?? undefined;
    } while (cursor);
  }

  async createEvaluation(body: Body<'createEvaluation'>, options?: KeyedOptions): Promise<Evaluation> {
    return (await this.call('createEvaluation', { ...options, body })).evaluation;
  }

  /** Its results once it has ended, or those so far when the time is up. It waits out outages. */
  waitForEvaluation(id: string, options?: EvaluationWaitOptions): Promise<EvaluationResults> {
    return waitForEvaluation(this.#transport, id, options);
  }

  automation(id: string): Automation {
    return new Automation(this.#transport, id);
  }

  createAutomation(body: Body<'createAutomation'>, options?: CallOptions): Promise<Answer<'createAutomation'>> {
    return this.call('createAutomation', { ...options, body });
  }

  /** Newest first. */
  async *automations(options?: CallOptions): AsyncGenerator<AutomationView> {
    let cursor: string | undefined;
    do {
      const page = await this.call('listAutomations', { ...options, query: { limit: PAGE_SIZE, cursor } });
      yield* page.automations;
      cursor = page.next ?? undefined;
    } while (cursor);
  }
}
