// The shapes of OpenEnv's messages.
import { z } from 'zod';
import { rolloutSchema } from '../../api/env-document.ts';
import { document, parseOrRefuse, Refusal } from '../../lib/issues.ts';
import { unspelt } from '../../lib/python.ts';
import { name } from '../../triggers/schema/fields.ts';
import { nullsDropped } from '../../triggers/schema/trigger.ts';

/** For a frame, and for the body of a request. */
export const MAX_MESSAGE_BYTES: number = 1024 * 1024;

type ErrorCode =
  | 'INVALID_JSON'
  | 'UNKNOWN_TYPE'
  | 'VALIDATION_ERROR'
  | 'EXECUTION_ERROR'
  | 'CAPACITY_REACHED'
  | 'FACTORY_ERROR'
  | 'SESSION_ERROR';

/** Becomes an error frame, on which the trainer's client raises. An agent's mistake is never one: it could void a failure so. */
export class SessionError extends Refusal {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

export const errorCodeOf = (refusal: Refusal): ErrorCode =>
  refusal instanceof SessionError ? refusal.code : refusal.status === 400 ? 'VALIDATION_ERROR' : 'EXECUTION_ERROR';

const toolError = z.object({
  error_type: z.enum(['execution_error', 'invalid_args', 'transport_error', 'tool_not_found', 'timeout']),
  message: z.string(),
});

const toolAnswer = z.object({ result: z.unknown(), error: toolError.nullable() });
const tool = z.object({ name: z.string(), description: z.string(), input_schema: z.record(z.string(), z.unknown()) });

export type ToolAnswer = z.infer<typeof toolAnswer>;
export type ToolErrorType = z.infer<typeof toolError>['error_type'];
export type OfferedTool = z.infer<typeof tool>;

export const answered = (result: unknown): ToolAnswer => ({ result, error: null });

export const failed = (error_type: ToolErrorType, message: string): ToolAnswer => ({
  result: null,
  error: { error_type, message },
});

/** Runs one of the tools that only OpenEnv has, if its arguments fit. */
export async function withArguments<Args>(
  schema: z.ZodType<Args>,
  given: unknown,
  run: (args: Args) => Promise<ToolAnswer>,
): Promise<ToolAnswer> {
  let args: Args;
  try {
    args = parseOrRefuse(schema, given);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return failed('invalid_args', error.message);
  }
  return run(args);
}

/** Models read these, and have no use for the note keys that our documents allow. */
export function jsonSchemaOf(schema: z.ZodType): Record<string, unknown> {
  const { patternProperties: _notes, ...described } = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  return described;
}

export const resetRequest = nullsDropped(
  document({
    task: name().optional(),
    split: z.string().optional(),
    index: z.int().min(0).optional(),
    seed: z.preprocess(unspelt, z.number().min(0)).optional(),
    episode_id: name().optional(),
    labels: z.record(z.string(), z.string()).optional(),
  }),
);

export type ResetRequest = z.infer<typeof resetRequest>;

export const labelsOf = ({ labels, episode_id }: ResetRequest): Record<string, string> | undefined =>
  parseOrRefuse(rolloutSchema, { labels: { ...labels, ...(episode_id && { episode_id }) } }).labels;

const state = z.object({
  episode_id: z.string().nullable(),
  step_count: z.int(),
  task: z.string().nullable(),
  done: z.boolean(),
});

export type State = z.infer<typeof state>;

export interface StepResult {
  observation: object;
  reward: number | null;
  done: boolean;
  metadata?: object;
}

const action = z.object({
  type: z.enum(['call_tool', 'list_tools']),
  tool_name: z.string().optional(),
  arguments: z.record(z.string(), z.unknown()).optional(),
});

const observation = toolAnswer.extend({ prompt: z.string(), tools: z.array(tool), tool_name: z.string() }).partial();

export const SCHEMAS: Record<string, object> = {
  // Trainers go by this title to learn that the env is played with tools.
  action: { ...jsonSchemaOf(action), title: 'CallToolAction' },
  observation: jsonSchemaOf(observation),
  state: jsonSchemaOf(state),
};
