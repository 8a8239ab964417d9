import { z } from 'zod';
import { document, LOSES_DIGITS, losesDigits, parsedBy } from '../lib/issues.ts';
import { pythonEquals, pythonJson, SpeltNumber } from '../lib/python.ts';
import { numberIn } from './coercion.ts';
import { compileSearch } from './regex/search.ts';

export interface Operands {
  regex: string;
  equals: unknown;
  exists: boolean;
  in: unknown[];
  not: Predicate;
  any: Predicate[];
  all: Predicate[];
  gt: number;
  gte: number;
  lt: number;
  lte: number;
}

export type Predicate = Partial<Operands>;
type Equals = (wanted: unknown, value: unknown) => boolean;
export type Test = (value: unknown) => boolean;

interface Operator<Operand> {
  operand: z.ZodType<Operand>;
  compile(operand: Operand, equals: Equals): Test;
}

export const exists: Test = (value) => value != null && value !== '' && !(Array.isArray(value) && value.length === 0);

const asNumber = (value: unknown): number =>
  typeof value === 'number' || value instanceof SpeltNumber ? Number(value) : numberIn(value);

const comparison = (holds: (value: number, bound: number) => boolean): Operator<number> => ({
  operand: z.number(),
  compile: (bound) => (value) => holds(asNumber(value), bound),
});

const literal = z.unknown().refine((value) => !losesDigits(value), `${LOSES_DIGITS}; match its digits with a regex`);

const nested = z.lazy(() => predicateSchema);

const combination = (quantifier: 'some' | 'every'): Operator<Predicate[]> => ({
  operand: z.array(nested).min(1, 'must be a non-empty list of predicates'),
  compile(predicates, equals) {
    const tests = predicates.map((predicate) => compilePredicate(predicate, equals));
    return (value) => tests[quantifier]((test) => test(value));
  },
});

const OPERATORS: { [Name in keyof Operands]: Operator<Operands[Name]> } = {
  regex: {
    operand: parsedBy(compileSearch, 'invalid regex: it must be a string'),
    compile(pattern) {
      const search = compileSearch(pattern);
      return (value) => search.test(typeof value === 'string' ? value : pythonJson(value));
    },
  },
  equals: { operand: literal, compile: (wanted, equals) => (value) => equals(wanted, value) },
  exists: { operand: z.boolean(), compile: (wanted) => (value) => exists(value) === wanted },
  in: { operand: z.array(literal), compile: (list, equals) => (value) => list.some((item) => equals(item, value)) },
  not: {
    operand: nested,
    compile(predicate, equals) {
      const test = compilePredicate(predicate, equals);
      return (value) => !test(value);
    },
  },
  any: combination('some'),
  all: combination('every'),
  gt: comparison((value, bound) => value > bound),
  gte: comparison((value, bound) => value >= bound),
  lt: comparison((value, bound) => value < bound),
  lte: comparison((value, bound) => value <= bound),
};

const NAMES = Object.keys(OPERATORS) as (keyof Operands)[];
const ONE_OPERATOR = `predicate must have exactly one of ${NAMES.join(', ')}`;
const operatorsOf = (predicate: Predicate): (keyof Operands)[] => NAMES.filter((name) => predicate[name] !== undefined);

export const predicateSchema: z.ZodType<Predicate> = document(
  Object.fromEntries(NAMES.map((name) => [name, OPERATORS[name].operand.optional()])),
  {},
  `${ONE_OPERATOR}, as in {"equals": "/orders"}`,
).refine((predicate) => operatorsOf(predicate).length === 1, ONE_OPERATOR);

export function compilePredicate(predicate: Predicate, equals: Equals = pythonEquals): Test {
  const name = operatorsOf(predicate)[0] as keyof Operands;
  return (OPERATORS[name] as Operator<unknown>).compile(predicate[name], equals);
}

/** Texts that any string passing the predicate contains. */
export function requiredTexts(predicate: Predicate): string[] {
  if (typeof predicate.equals === 'string') return [predicate.equals];
  if (predicate.regex !== undefined) return compileSearch(predicate.regex).literals;
  return predicate.all?.flatMap(requiredTexts) ?? [];
}
