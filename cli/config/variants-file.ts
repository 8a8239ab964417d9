// Reads a task's variants from JSON Lines or CSV.
import { extname } from 'node:path';
import { CsvError, type Info, parse } from 'csv-parse/sync';
import { own } from '../../lib/issues.ts';
import { shorten } from '../../triggers/labels.ts';
import { briefCauseOf, UserError } from '../errors.ts';
import type { Source } from './source.ts';

interface Row {
  line: number;
  value: unknown;
}
type Defaults = Record<string, unknown>;

const errorIn = (file: string, line: number, message: string): UserError =>
  new UserError(`${file}:${line}: ${message}`);

function jsonRows(file: string, text: string): Row[] {
  return text.split('\n').flatMap((written, index) => {
    try {
      return written.trim() ? { line: index + 1, value: JSON.parse(written) } : [];
    } catch (error) {
      throw errorIn(file, index + 1, `each line must be one JSON object (${briefCauseOf(error)})`);
    }
  });
}

/** The cell as a value of the default's type. A spelling that could mean two things is refused. */
function cellValue(cell: string, usual: unknown, delimiter: string): unknown {
  if (typeof usual === 'number') {
    if (!/^[+-]?((0|[1-9]\d*)(\.\d+)?|\.\d+)(e[+-]?\d+)?$/i.test(cell) || !Number.isFinite(Number(cell)))
      throw new Error('must be a number such as 1234.5, with no unit, comma or leading zero');
    if (delimiter === ';' && /^[+-]?[1-9]\d{0,2}\.\d{3}$/.test(cell))
      throw new Error(`must be written ${cell.replace('.', '')} or ${cell}0, since its dot may separate thousands`);
    return Number(cell);
  }
  if (typeof usual === 'boolean') {
    if (!/^(true|false)$/i.test(cell)) throw new Error('must be true or false');
    return cell.toLowerCase() === 'true';
  }
  if (typeof usual === 'object' && usual !== null) {
    try {
      return JSON.parse(cell);
    } catch {
      throw new Error('must be JSON, as its default is a list or an object');
    }
  }
  // Spreadsheets rewrite dates in the local style when they save.
  if (/^\d{4}-\d\d-\d\d/.test(String(usual)) && !/^\d{4}-\d\d-\d\d/.test(cell))
    throw new Error(`must be a date written like its default, ${usual}`);
  return cell;
}

function csvRecords(file: string, text: string, delimiter: string): { record: string[]; line: number }[] {
  try {
    const options = { delimiter, info: true, trim: true, relax_column_count: true, relax_quotes: true };
    const records = parse(text, options) as unknown as { record: string[]; info: Info }[];
    return records
      .map(({ record }, index) => ({ record, line: (records[index - 1]?.info.lines ?? 0) + 1 }))
      .filter(({ record }) => record.some(Boolean));
  } catch (error) {
    throw error instanceof CsvError ? errorIn(file, Number(error.lines), error.message) : error;
  }
}

function csvRows(file: string, text: string, defaults: Defaults): Row[] {
  // No param's name has one of these in it, so the first in the header is the delimiter.
  const delimiter = /[,;\t]/.exec(/^.*\S.*$/m.exec(text)?.[0] ?? '')?.[0] ?? ',';
  const [header, ...records] = csvRecords(file, text, delimiter);
  if (!header) return [];
  const names = header.record;
  for (const [column, name] of names.entries()) {
    if (name && names.indexOf(name) < column) throw errorIn(file, header.line, `the column '${name}' is there twice`);
    if (name && !Object.hasOwn(defaults, name)) {
      const known = Object.keys(defaults).join(', ') || 'it has none';
      throw errorIn(
        file,
        header.line,
        `the first row must name the task's params (${known}), and '${shorten(name, 60)}' is not one`,
      );
    }
  }
  return records.map(({ record, line }) => {
    if (record.length < names.findLastIndex(Boolean) + 1)
      throw errorIn(file, line, `this row has ${record.length} of the header's ${names.length} cells`);
    const cells = record.flatMap((cell, column) => {
      const name = names[column];
      if (cell === '') return [];
      if (!name)
        throw errorIn(
          file,
          line,
          `column ${column + 1} has no name; put a cell that contains '${delimiter}' in double quotes`,
        );
      try {
        return [[name, cellValue(cell, own(defaults, name), delimiter)]];
      } catch (error) {
        throw errorIn(file, line, `${name} is '${shorten(cell, 60)}', and ${briefCauseOf(error)}`);
      }
    });
    return { line, value: Object.fromEntries(cells) };
  });
}

const READERS = { '.jsonl': jsonRows, '.ndjson': jsonRows, '.csv': csvRows, '.tsv': csvRows };

export const isVariantsFile = (file: string): boolean => Object.hasOwn(READERS, extname(file).toLowerCase());

export function parseVariants(file: string, text: string, defaults: Defaults): Source {
  const rows = READERS[extname(file).toLowerCase() as keyof typeof READERS](file, text, defaults);
  return {
    value: rows.map(({ value }) => value),
    errorAt: ([index], message) => errorIn(file, rows[index as number]?.line ?? 1, message),
  };
}
