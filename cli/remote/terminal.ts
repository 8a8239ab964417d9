/** Control characters, line breaks, and the marks that reorder a line. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** One line that a terminal shows as it is. The escapes are JSON's, so a line of JSON keeps its meaning. */
export const harmless = (text: string): string =>
  text.replace(UNSAFE, (unsafe) => `\\u${unsafe.charCodeAt(0).toString(16).padStart(4, '0')}`);

const write = (stream: NodeJS.WriteStream, lines: string[]): void =>
  void stream.write(lines.map((line) => `${harmless(line)}\n`).join(''));

/** All that the commands which call a gateway print goes through this or `note`, since agents wrote some of it. */
export const print = (lines: string[]): void => write(process.stdout, lines);

/** For people, beside the output that scripts read. */
export const note = (line: string): void => write(process.stderr, [line]);

/** Prints `value` as JSON if asked, else the lines for people. */
export const show = ({ json }: { json?: boolean }, value: unknown, lines: () => string[]): void =>
  print(json ? JSON.stringify(value, null, 2).split('\n') : lines());

type Cell = string | number | null | undefined;

export function columns(rows: Cell[][]): string[] {
  const texts = rows.map((row) => row.map((cell) => harmless(String(cell ?? '-'))));
  const widths = texts[0]?.map((_, at) => texts.reduce((widest, row) => Math.max(widest, row[at]?.length ?? 0), 0));
  return texts.map((row) =>
    row
      .map((text, at) => text.padEnd(widths?.[at] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

type Cells<Row> = Record<string, (row: Row) => Cell>;

export function table<Row>(rows: Row[], ifEmpty: string, cells: Cells<Row>): string[] {
  if (rows.length === 0) return [ifEmpty];
  const heads = Object.keys(cells).map((head) => head.toUpperCase());
  return columns([heads, ...rows.map((row) => Object.values(cells).map((cell) => cell(row)))]);
}

export const showTable = <Row>(options: { json?: boolean }, rows: Row[], ifEmpty: string, cells: Cells<Row>): void =>
  show(options, rows, () => table(rows, ifEmpty, cells));

/** Those that have a value, one to a line. */
export const fields = (values: Record<string, Cell | false>): string[] =>
  columns(Object.entries(values).flatMap(([name, value]) => (value || value === 0 ? [[name, value]] : [])));

/** Indented, so that someone else's lines cannot pass for ours. */
export const quoted = (text: string): string[] =>
  text
    .trimEnd()
    .split(/\r?\n/)
    .map((line) => `  ${line.replaceAll('\t', '    ')}`);

/** "2030-05-14 09:00:00", on this machine's clock. */
export const localTime = (instant: string): string => new Date(instant).toLocaleString('sv');
