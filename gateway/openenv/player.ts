// Makes an agent's calls as requests to this gateway's own port, so that they take the same path as any other agent's.
import type { CookieJar } from 'tough-cookie';
import { browserAt, postStep } from '../../activities/episodes/play.ts';
import type { Env } from '../../api/env.ts';
import type { ToolDescription } from '../../api/shapes.ts';
import { causeOf } from '../../lib/cause.ts';
import { CallTimeout } from '../../lib/delivery.ts';
import { ANSWER_TOO_LARGE, createHttpClient } from '../../lib/http.ts';
import { Refusal } from '../../lib/issues.ts';
import { FAULT_META, resultText, type ToolResult } from '../../upstreams/world.ts';
import { reportUnserved } from '../barrier/unserved.ts';
import type { GatewayContext } from '../context.ts';
import { CALL_TIMEOUT_MS } from '../mcp/call.ts';
import { answered, failed, type OfferedTool, type ToolAnswer, type ToolErrorType, withArguments } from './protocol.ts';
import { SITE_TOOL, siteRequest, sitesOffered, visitSite } from './site-tool.ts';
import { offeredTools } from './tools.ts';

/** Longer than the gateway waits for a tool, so that its own answer comes first. */
const TIMEOUT_MS = CALL_TIMEOUT_MS + 60_000;

const ERROR_TYPES: Record<number, ToolErrorType> = {
  400: 'invalid_args',
  403: 'tool_not_found',
  404: 'tool_not_found',
  413: 'invalid_args',
  504: 'timeout',
};

const errorIn = (result: unknown): string => (result as { error?: string }).error ?? 'the call was refused';

/** What a model would read: the text, or else the blocks, or else the structured result. */
function readable(result: ToolResult & { structuredContent?: unknown }): unknown {
  if (result.content.length === 0) return result.structuredContent ?? '';
  return result.content.every(({ type }) => type === 'text') ? resultText(result) : result.content;
}

/** A trigger may drop an answer on purpose. If an upstream broke it off, the gateway has marked the rollout already. */
const wasBrokenOff = (error: unknown): boolean =>
  ['ECONNRESET', 'EPIPE'].includes((error as NodeJS.ErrnoException).code ?? '') ||
  [ANSWER_TOO_LARGE, 'the answer was cut off'].includes((error as Error).message);

export class Player {
  private readonly http = createHttpClient();
  private readonly base: string;

  constructor(
    private readonly gateway: GatewayContext,
    gatewayUrl: string,
    readonly rollout: Env,
    private readonly jar: CookieJar,
  ) {
    this.base = gateway.addresses.envUrl(rollout, gatewayUrl);
  }

  async listTools(): Promise<OfferedTool[]> {
    try {
      const { status, result } = await postStep(this.http, this.base, { action: 'list_tools' }, TIMEOUT_MS);
      if (status !== 200) throw new Refusal(errorIn(result), { status });
      return await offeredTools(this.gateway, this.rollout, (result as { tools: ToolDescription[] }).tools);
    } catch (error) {
      // One of the stock clients takes an error for an empty list, and lets the agent play with that.
      await reportUnserved(this.gateway, this.rollout, `its tools could not be listed: ${causeOf(error)}`);
      throw error;
    }
  }

  async call(name: string, args: object): Promise<ToolAnswer> {
    const sites = name === SITE_TOOL ? sitesOffered(this.rollout) : [];
    try {
      if (sites.length === 0) return await this.callTool(name, args);
      return await withArguments(siteRequest(sites), args, (request) =>
        visitSite(browserAt(this.http, this.base, request.site, this.jar, TIMEOUT_MS), request),
      );
    } catch (error) {
      if (!wasBrokenOff(error))
        await reportUnserved(this.gateway, this.rollout, `OpenEnv got no answer: ${causeOf(error)}`);
      return failed(error instanceof CallTimeout ? 'timeout' : 'transport_error', causeOf(error));
    }
  }

  /** Cuts off a call that is under way. */
  hangUp(): void {
    this.http.close();
  }

  private async callTool(tool_name: string, args: object): Promise<ToolAnswer> {
    const step = { action: 'call_tool', tool_name, arguments: args };
    const { status, result } = await postStep(this.http, this.base, step, TIMEOUT_MS);
    if (status !== 200) return failed(ERROR_TYPES[status] ?? 'transport_error', errorIn(result));
    const answer = result as ToolResult;
    if (!answer.isError) return answered(readable(answer));
    return failed(answer._meta?.[FAULT_META] ? 'transport_error' : 'execution_error', resultText(answer));
  }
}
