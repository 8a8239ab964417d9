export interface CheckResult {
  name: string;
  required: boolean;
  status: 'pass' | 'fail' | 'warn' | 'skip';
  detail: string;
}

export interface Report {
  url: string;
  /** 0: it conforms. 1: a failure, or a warning when strict. 2: the site could not be reached. */
  exitCode: 0 | 1 | 2;
  checks: CheckResult[];
}

const LABELS = { pass: 'PASS', fail: 'FAIL', warn: 'WARN', skip: '----' };
const TOTALS = { pass: 'passed', fail: 'failed', warn: 'warned', skip: 'skipped' };

export function formatReport({ checks }: Report): string {
  // A detail may quote the site, which must not be able to write lines or terminal codes of its own.
  const line = ({ name, required, status, detail }: CheckResult): string =>
    `${LABELS[status]} ${name} (${required ? 'required' : 'recommended'}): ${detail.replace(/\p{Cc}+/gu, ' ')}`;
  const totals = Object.entries(TOTALS).map(
    ([status, word]) => `${checks.filter((check) => check.status === status).length} ${word}`,
  );
  return [...checks.toSorted((a, b) => Number(b.required) - Number(a.required)).map(line), totals.join(', ')].join(
    '\n',
  );
}
