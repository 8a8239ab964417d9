// The keys of a site or server that run programs, which only the config file may have.
import { z } from 'zod';
import { document } from '../../lib/issues.ts';
import { stateSchema } from '../../upstreams/state/schema.ts';

export const DEFAULT_POOL = 2;
export const DEFAULT_MAX_COPIES = 64;
const MOST_COPIES = 1000;

const COMMAND = 'must be a list of a program and its arguments, such as [node, site.js]';
const text = z.string('must be a string; put it in quotes');
const command = z.array(text, COMMAND).refine(([program]) => Boolean(program), COMMAND);
const count = (least: number): z.ZodInt => {
  const range = `must be a whole number from ${least} to ${MOST_COPIES}`;
  return z.int(range).min(least, range).max(MOST_COPIES, range);
};

const perRollout = document(
  {
    copy: text.min(1, 'must be a folder').optional().describe('Each rollout gets its own copy of this folder: {dir}.'),
    pool: count(0).optional().describe(`How many copies wait ready. ${DEFAULT_POOL}, or 0 with create.`),
    max: count(2).optional().describe(`How many copies may exist at once. ${DEFAULT_MAX_COPIES} by default.`),
    create: command.optional().describe('Makes a copy in place of a command, and prints {"url": …}.'),
    destroy: command.optional().describe('Removes what create made. Both get ROLLOUT_ID.'),
  },
  { state: 'is a key of the entry itself, beside perRollout' },
);

export const programFields = {
  command: command.optional().describe("Runs in this file's folder, or in its copy. {port} and {dir} are filled in."),
  env: z.record(z.string(), text).optional().describe('More variables for its programs.'),
  perRollout: z
    .union([z.boolean(), perRollout], { error: 'must be true, false, or an object such as {copy: ./app}' })
    .optional()
    .describe('Gives each rollout a process and a folder of its own.'),
  state: stateSchema.optional(),
};

/** What other tools write under `mcpServers`. */
export const pastedFields = {
  command: z
    .union([command, text.min(1, COMMAND)], { error: COMMAND })
    .optional()
    .describe('A program that speaks MCP.'),
  args: z.array(text, 'must be a list of arguments').optional(),
  type: z
    .enum(['stdio', 'http', 'streamable-http', 'streamableHttp'], {
      error:
        'must be stdio or http. For an sse server, write `type: http` and the url of its Streamable HTTP endpoint, often /mcp',
    })
    .optional(),
  transport: z
    .enum(['stdio', 'http'], { error: 'must be stdio or http' })
    .optional()
    .describe('How the command speaks MCP.'),
};

type Programs = z.output<z.ZodObject<typeof programFields>>;
type Pasted = z.output<z.ZodObject<typeof pastedFields>>;
type Plain<Entry> = Omit<Entry, keyof Pasted> & Pick<Programs, 'command'> & Pick<Pasted, 'transport'>;

/** A command that is one string is another tool's, and those mean stdio. */
export function fromPasted<Entry extends Pasted>(
  { command, args = [], type, ...entry }: Entry,
  ctx: z.RefinementCtx,
): Plain<Entry> {
  const isText = typeof command === 'string';
  if (isText && args.length === 0 && /^[^/\\\s]+\s/.test(command)) {
    const [program, ...rest] = command.trim().split(/\s+/);
    const line = `command: ${program}, args: ${JSON.stringify(rest)}`;
    ctx.addIssue({ code: 'custom', path: ['command'], message: `must be a program alone; write \`${line}\`` });
  }
  if (!command && args.length > 0) ctx.addIssue({ code: 'custom', path: ['args'], message: 'requires a command' });
  const isStdio = type ? type === 'stdio' : isText;
  const transport = entry.transport ?? (isStdio ? 'stdio' : undefined);
  return { ...entry, command: command ? [...[command].flat(), ...args] : undefined, transport } as Plain<Entry>;
}

type Entry = Programs & Pick<Pasted, 'transport'> & Record<string, unknown>;

/** Undefined for an entry that workers do not run. A stdio server has no address of its own, so they always run that. */
export function copySettings({ perRollout: given, transport }: Entry): z.output<typeof perRollout> | undefined {
  if (typeof given === 'object') return given;
  return given || transport === 'stdio' ? {} : undefined;
}

function mistakeIn(entry: Entry): [path: string[], message: string] | undefined {
  const { command, env, state, transport } = entry;
  const copies = copySettings(entry);
  if (transport === 'stdio' && !command) return [[], 'must have a command, as it speaks stdio'];
  if (env && !command && !copies) return [['env'], 'requires a command'];
  if (!copies) return state && [['state'], "requires perRollout, so that the data is one rollout's"];
  const { create, destroy, copy, pool = 0, max = DEFAULT_MAX_COPIES } = copies;
  const ours = ['url', 'website', 'controlToken', 'roleKey', 'rolloutParam'].find((key) => entry[key] !== undefined);
  if (ours) return [[ours], 'must be left out, as each copy has an address and keys of its own'];
  if (create && command) return [['command'], 'must be left out, as perRollout.create starts the copy'];
  if (!create && !command) return [['perRollout'], 'requires a command beside it, or create and destroy in it'];
  if (!create !== !destroy) return [['perRollout'], 'must have both create and destroy, or neither'];
  if (pool > max) return [['perRollout', 'pool'], `must be at most max (${max})`];
  const mayHaveFiles =
    copy ?? create ?? [command, Object.values(env ?? {})].flat().find((word) => word?.includes('{dir}'));
  if (state && !state.command && !mayHaveFiles)
    return [['state'], 'requires perRollout.copy, as it is read in the copy of that folder'];
  return undefined;
}

export function checkPrograms(entry: Entry, ctx: z.RefinementCtx): void {
  const [path, message] = mistakeIn(entry) ?? [];
  if (message) ctx.addIssue({ code: 'custom', path, message });
}
