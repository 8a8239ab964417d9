// A server's tools and their results, in the form that clients take.
import { isSpecType, specTypeSchemas } from '@modelcontextprotocol/client';
import { deliveryOfResult, deliveryOfRpcError } from '../lib/delivery.ts';
import { isObject, losesDigits } from '../lib/issues.ts';
import type { RpcAnswer } from '../lib/json-rpc.ts';
import { shorten } from '../triggers/labels.ts';
import type { Trouble } from '../triggers/problems.ts';
import { FAULT_META, resultText, type Tool, type ToolOutcome, type ToolResult } from './world.ts';

/** The same schema in the form that MCP clients insist on: `true` is `{}`, and `false` is `{not: {}}`. */
function strictSchema(schema: unknown): unknown {
  if (!isObject(schema) || !isObject(schema.properties))
    return isObject(schema) ? { type: 'object', ...schema } : schema;
  const properties = Object.entries(schema.properties).map(([name, each]) => [
    name,
    typeof each === 'boolean' ? (each ? {} : { not: {} }) : each,
  ]);
  return { type: 'object', ...schema, properties: Object.fromEntries(properties) };
}

/** Since revision 2026-07-28 a tool's output may be any value. */
const describesObject = (schema: unknown): boolean =>
  isObject(schema) && (schema.type === 'object' || (schema.type === undefined && isObject(schema.properties)));

/** Nothing, for a tool that would make a client refuse the whole list. */
export function usableTool(listed: unknown): Tool[] {
  if (!isObject(listed)) return [];
  const given = Object.fromEntries(Object.entries(listed).filter(([, value]) => value !== null));
  const tool = {
    ...given,
    inputSchema: strictSchema(given.inputSchema),
    outputSchema: describesObject(given.outputSchema) ? strictSchema(given.outputSchema) : given.outputSchema,
  };
  return isSpecType.Tool(tool) ? [tool as unknown as Tool] : [];
}

export const toolError = (text: string): ToolResult => ({ content: [{ type: 'text', text }], isError: true });

export function outcomeOf({ result: answered, error }: RpcAnswer): ToolOutcome {
  if (error) {
    const result = toolError(`MCP error ${error.code}: ${error.message}`);
    return { result, error, delivery: deliveryOfRpcError(error.code) };
  }
  const checked = specTypeSchemas.CallToolResult['~standard'].validate(answered);
  if (checked.issues) throw new Error(`the answer is not a tool's result: ${checked.issues[0]?.message}`);
  const result = checked.value as ToolResult;
  return { result, delivery: deliveryOfResult(result.isError, result._meta?.[FAULT_META]) };
}

const longNumbersIn = (text: string): string[] => text.match(/\d{16,}/g) ?? [];

/** Structured content is parsed on its way. Its digits are known to be the server's only if the text has them too. */
export function roundingIn(tool: string, result: ToolResult): Trouble | undefined {
  if (!losesDigits(result.structuredContent)) return undefined;
  const sent = new Set(longNumbersIn(resultText(result)));
  if (longNumbersIn(JSON.stringify(result.structuredContent)).every((digits) => sent.has(digits))) return undefined;
  const detail = `the structuredContent of ${shorten(tool, 120)} holds an integer beyond 2^53, which was rounded; give it as a string`;
  return { kind: 'bad_tool', detail };
}
