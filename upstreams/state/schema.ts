import { isAbsolute, normalize, sep } from 'node:path';
import { z } from 'zod';
import { document } from '../../lib/issues.ts';

export const KINDS = ['sqlite', 'files', 'json', 'command'] as const;
const USAGE = 'must be one of {sqlite: <file>}, {files: <folder>}, {json: <file>} and {command: [<program>, ...]}';
const COMMAND_USAGE = 'must be a non-empty list of strings: a program and its arguments, which no shell reads';

export const leavesFolder = (path: string): boolean => isAbsolute(path) || normalize(path).split(sep)[0] === '..';

const pathInCopy = z
  .string()
  .refine((path) => path !== '' && !path.includes('\0'), 'must be a path')
  .refine((path) => !leavesFolder(path), "must be relative to the copy's folder, and stay inside it")
  .refine((path) => !path.includes('{dir}'), "must leave out {dir}, as it is relative to the copy's folder");

export const stateSchema = document(
  {
    sqlite: pathInCopy.optional().describe("A SQLite database in the copy's folder. Each table is a collection."),
    files: pathInCopy.optional().describe("A folder in the copy's folder, or `.`. It is the collection `files`."),
    json: pathInCopy.optional().describe("A JSON file in the copy's folder. Each top-level key is a collection."),
    command: z
      .array(z.string({ error: COMMAND_USAGE }), { error: COMMAND_USAGE })
      .refine(([program]) => Boolean(program), COMMAND_USAGE)
      .optional()
      .describe('A program that prints the state, as JSON or as lines of text'),
    ignore: z
      .array(z.string().min(1, 'must not be empty'))
      .optional()
      .describe('What is not state: `collection` or `collection.field`, and for `files`, globs of paths'),
  },
  {},
  USAGE,
)
  .superRefine((setting, ctx) => {
    const given = KINDS.filter((kind) => setting[kind] !== undefined);
    if (given.length === 1) return;
    ctx.addIssue({ code: 'custom', message: given.length ? `${USAGE}, but has ${given.join(' and ')}` : USAGE });
  })
  .describe("Where an unmodified app keeps its data, so that a rollout's report can say what changed and who did it");

export type StateSetting = z.infer<typeof stateSchema>;
