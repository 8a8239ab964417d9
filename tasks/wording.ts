import { predicateLabel, shorten } from '../triggers/labels.ts';
import type { Predicate } from '../triggers/predicates.ts';
import type { Count } from './expectations.ts';

const MAX_VALUE_LENGTH = 80;
const MAX_LISTED = 3;

export const shown = (value: unknown): string =>
  value === undefined
    ? 'nothing'
    : shorten(JSON.stringify(typeof value === 'string' ? value.slice(0, MAX_VALUE_LENGTH) : value), MAX_VALUE_LENGTH);

export const wantedValue = (predicate: Predicate): string => shorten(predicateLabel(predicate), MAX_VALUE_LENGTH);

/** "a; b; c; and 4 more". */
export function listed<T>(items: T[], label: (item: T) => string, separator = '; '): string {
  const more = items.length > MAX_LISTED ? [`and ${items.length - MAX_LISTED} more`] : [];
  return [...items.slice(0, MAX_LISTED).map(label), ...more].join(separator);
}

export interface Range {
  min: number;
  max: number;
}

export const AT_LEAST_ONE = { gte: 1 };

export const rangeOf = (count: NonNullable<Count>): Range =>
  typeof count === 'number' ? { min: count, max: count } : { min: count.gte ?? 0, max: count.lte ?? Infinity };

export const isWithin = (amount: number, { min, max }: Range): boolean => amount >= min && amount <= max;

export const counted = (amount: number, noun: string): string => `${amount || 'no'} ${noun}${amount === 1 ? '' : 's'}`;

/** "no calls", "1 call", "at least 2 calls". */
export function rangeLabel({ min, max }: Range, noun: string): string {
  if (min === max) return counted(min, noun);
  if (max < Infinity) return `at most ${counted(max, noun)}`;
  return min === 0 ? `any number of ${noun}s` : `at least ${counted(min, noun)}`;
}
