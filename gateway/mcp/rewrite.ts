import type { Env } from '../../api/env.ts';
import { MAX_REWRITTEN_BYTES } from '../../triggers/rewrites/limits.ts';
import type { Change, Rewritten } from '../../triggers/rewrites/texts.ts';
import type { Tool, ToolResult } from '../../upstreams/world.ts';
import type { Obstacle } from '../barrier/rewrites.ts';
import type { GatewayContext } from '../context.ts';

export async function rewrittenResult(
  { threads }: GatewayContext,
  { ref }: Env,
  { outputSchema }: Tool,
  result: ToolResult,
  changes: Change[],
): Promise<Rewritten<ToolResult> | Obstacle> {
  const { length } = JSON.stringify(result);
  if (length > MAX_REWRITTEN_BYTES) return { why: `it is over ${MAX_REWRITTEN_BYTES} characters` };
  return threads.run(ref, 'rewriteResult', { result, outputSchema, changes }, length);
}
