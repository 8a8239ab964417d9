/** Node's connection errors can have a code and no message. */
export const causeOf = (error: unknown): string =>
  (error as Error).message || String((error as NodeJS.ErrnoException).code ?? error);

/** Whether a query failed because Postgres could not be reached, and not because of the query. */
export function isDatabaseDown(error: unknown): boolean {
  const { code = '', message = '' } = error as NodeJS.ErrnoException;
  return (
    /^(E[A-Z_]+$|08|25006|25P03|53|57P|58)/.test(String(code)) ||
    /Connection terminated|not queryable|timeout/i.test(message)
  );
}
