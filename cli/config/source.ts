import { readFileSync } from 'node:fs';
import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  type YAMLError,
} from 'yaml';
import { type Path, Refusal } from '../../lib/issues.ts';
import { briefCauseOf, UserError } from '../errors.ts';

/** A config file as it was written. */
export interface Source {
  value: unknown;
  /** An error that starts with the file, line and column of the value at `path`. */
  errorAt(path: Path, message: string): UserError;
}

const MAX_FILE_BYTES = 16 * 1024 * 1024;
const MAX_ALIASES = 10_000;

const FIXES: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'indent with spaces',
  DUPLICATE_KEY: 'this key is there twice, so remove or rename one',
  BLOCK_AS_IMPLICIT_KEY: 'check the indentation, and put a value that contains ": " in quotes',
  BAD_DQ_ESCAPE: 'use single quotes around a backslash, or double it',
  BAD_INDENT: 'check the indentation, and that brackets are closed',
  MULTILINE_IMPLICIT_KEY: 'a key needs a colon and a space after it',
  UNEXPECTED_TOKEN: 'put a value that contains brackets, braces or ${…} in quotes',
  BAD_SCALAR_START: 'put the value in quotes',
};

/** What pasting brings along, and the parser's messages don't name. */
const PASTED: [RegExp, string][] = [
  [/^\s*```/, 'This line is a Markdown fence; remove it'],
  [/^\s*\/[/*]/, 'Comments start with #, in JSON files too'],
  [/^[ -]*\u00a0|^[^"'#:]*:\u00a0/, 'This line has a no-break space; type an ordinary space'],
];

/** Windows PowerShell and Notepad save UTF-16. The decoder drops any byte-order mark. */
function decode(file: string, bytes: Buffer): string {
  const start = bytes.toString('hex', 0, 2);
  const encoding = start === 'fffe' ? 'utf-16le' : start === 'feff' ? 'utf-16be' : 'utf-8';
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (!text.includes('\0')) return text.replace(/\r\n?/g, '\n');
  } catch {
    // Refused below.
  }
  throw new UserError(`${file} is not UTF-8 text. Save it with the encoding UTF-8.`);
}

export function readText(file: string): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
    throw new UserError(
      isMissing
        ? `${file} does not exist. "stagecue init" writes one.`
        : `${file} cannot be read (${briefCauseOf(error)})`,
    );
  }
  if (bytes.length > MAX_FILE_BYTES) throw new UserError(`${file} is larger than ${MAX_FILE_BYTES / 2 ** 20} MiB`);
  return decode(file, bytes);
}

/** Where the last step of `path` that the file has begins. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    const marked = isSeq(node) ? node.items[step as number] : pair?.key;
    if (!isNode(marked)) break;
    offset = marked.range?.[0] ?? offset;
    node = pair ? pair.value : marked;
  }
  return offset;
}

/** JSON is YAML too, so one parser reads both. */
export function parseSource(file: string, text: string): Source {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, merge: true, prettyErrors: false, logLevel: 'error' });
  const errorAtOffset = (offset: number, message: string): UserError => {
    const { line, col } = lineCounter.linePos(offset);
    const written = text.slice(lineCounter.lineStarts[line - 1], lineCounter.lineStarts[line]);
    const pasted = PASTED.find(([pattern]) => pattern.test(written));
    return new UserError(`${file}:${line || 1}:${col || 1}: ${pasted?.[1] ?? message}`);
  };
  const [problem] = [...document.errors, ...document.warnings];
  if (problem) {
    const fix = FIXES[problem.code];
    const message =
      problem.code === 'MULTIPLE_DOCS' ? 'A second document starts here; remove the ---' : problem.message;
    throw errorAtOffset(problem.pos[0], fix ? `${message}; ${fix}` : message);
  }
  try {
    return {
      value: document.toJS({ maxAliasCount: MAX_ALIASES }),
      errorAt: (path, message) => errorAtOffset(offsetOf(document, path), message),
    };
  } catch (error) {
    throw new UserError(`${file}: ${briefCauseOf(error)}`);
  }
}

/** Gives a refusal of the file's content its place in the file. Other errors pass unchanged. */
export const located = (source: Source, error: unknown): unknown =>
  error instanceof Refusal && error.status === 400 ? source.errorAt(error.path, error.message) : error;
