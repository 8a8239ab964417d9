import { z } from 'zod';
import { parsedBy } from '../../lib/issues.ts';
import { holdsAt, type PathSteps, parsePath } from '../../triggers/paths.ts';
import { compilePredicate, predicateSchema } from '../../triggers/predicates.ts';

export interface Filtered {
  body: unknown;
  headers: Record<string, unknown>;
}

/** `headers.<name>` or `body.<path>`. Any other key is a path in the body. */
export function parseFilterKey(key: string): PathSteps {
  const steps = parsePath(key);
  if (steps[0] === 'headers') return steps.map((step) => String(step).toLowerCase());
  return steps[0] === 'body' ? steps : ['body', ...steps];
}

export const filterSchema = z.record(parsedBy(parseFilterKey), predicateSchema);

/** Says why a call fails the filter, without any value from the call. Undefined when it passes. */
export type Judge = (call: Filtered) => string | undefined;

export function compileFilter(filter: z.output<typeof filterSchema>): Judge {
  const clauses = Object.entries(filter).map(([key, predicate]) => ({
    key,
    steps: parseFilterKey(key),
    test: compilePredicate(predicate),
  }));
  return (call) => {
    for (const { key, steps, test } of clauses) {
      try {
        if (!holdsAt(call, steps, test)) return `${key} did not match`;
      } catch {
        return `${key} was too long or too deeply nested to judge`;
      }
    }
    return undefined;
  };
}
