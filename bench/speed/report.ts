/** A bound on ours ÷ theirs, or on our own figure where there is nothing beside it. */
export type Target = { atLeast: number } | { atMost: number };

interface Beside {
  name: string;
  value: number;
  target?: Target;
}

const rows: string[][] = [];

const figure = (value: number): string => value.toLocaleString('en', { maximumSignificantDigits: 3 });

function verdict(value: number, target: Target | undefined, unit: string): string {
  if (!target) return '';
  const [sign, bound, isMet] =
    'atLeast' in target ? ['≥', target.atLeast, value >= target.atLeast] : ['≤', target.atMost, value <= target.atMost];
  return `${sign} ${figure(bound)}${unit}: ${isMet ? 'met' : '**missed**'}`;
}

function add(row: string[]): void {
  rows.push(row);
  console.log(`  ${row.filter(Boolean).join(' | ')}`);
}

export function measured(work: string, value: number, unit: string, target?: Target): void {
  add([work, figure(value) + unit, '', '', verdict(value, target, unit)]);
}

export function compared(work: string, ours: number, unit: string, others: Beside[]): void {
  for (const [index, { name, value, target }] of others.entries()) {
    const ratio = ours / value;
    const lead = index === 0 ? [work, figure(ours) + unit] : ['', ''];
    add([...lead, `${name}: ${figure(value)}${unit}`, `${figure(ratio)}×`, verdict(ratio, target, '×')]);
  }
}

export function printTable(): void {
  const header = ['Work', 'Stagecue', 'Beside', 'Ratio', 'Target'];
  console.log(`\n${[header, header.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n')}`);
}
