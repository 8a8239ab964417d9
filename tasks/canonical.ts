// Describes each item of an end state in a way that depends on neither the order of records nor generated ids.
import { createHash } from 'node:crypto';
import type { Fields } from './changes.ts';
import { columnOf, type Guesses, type Item, mapLeaves, NewRecords, tableOf } from './references.ts';

/** How many references away two records that read the same are still told apart. */
const MAX_ROUNDS = 12;
const WORD = /[\w-]+/g;

export interface Described {
  item: Item;
  /** Its fields, with a mark in place of each generated id. */
  content: Fields;
  /** Equal for items that read the same. */
  text: string;
  /** Equal for items that also refer to, and are referred to by, records that read the same. */
  label: string;
}

interface Node extends Described {
  targets: Item[];
  sources: [position: number, node: Node][];
}

export const digest = (text: string): string => createHash('sha256').update(text).digest('base64url');

function nodeOf(item: Item, records: NewRecords, guesses: Guesses): Node {
  const { site, collection, kind, id, isGenerated } = item;
  const targets: Item[] = [];
  function mark(target: Item): string {
    targets.push(target);
    return `<a new id in ${target.collection}>`;
  }
  const content = mapLeaves(item.fields, '', (leaf, field) => {
    const target = records.find(records.namedBy(item, field) ?? guesses.get(columnOf(item, field)), leaf);
    if (target) return mark(target);
    if (typeof leaf === 'number' || records.distinctive.size === 0) return leaf;
    const whole = records.distinctive.get(leaf);
    if (whole) return mark(whole);
    return leaf.replace(WORD, (word) => {
      const named = records.distinctive.get(word);
      return named ? mark(named) : word;
    });
  }) as Fields;
  const edited = isGenerated && kind === 'changed' ? records.find(tableOf(item), id) : undefined;
  if (edited) targets.push(edited);
  const text = JSON.stringify([site, collection, kind, isGenerated ? [] : id, content, targets.length]);
  return { item, content, text, label: text, targets, sources: [] };
}

export function describe(items: Item[], guesses: Guesses = new Map()): Described[] {
  const records = new NewRecords(items);
  const nodes = new Map(items.map((item) => [item, nodeOf(item, records, guesses)]));
  for (const node of nodes.values()) {
    if (node.item.isContext) continue;
    for (const [position, target] of node.targets.entries()) nodes.get(target)?.sources.push([position, node]);
  }
  const linked = [...nodes.values()].filter(
    ({ item, targets, sources }) => sources.length > 0 || (targets.length > 0 && !item.isContext),
  );
  for (const node of [...linked, ...linked.flatMap(({ targets }) => targets.map((each) => nodes.get(each) as Node))])
    if (node.label === node.text) node.label = digest(node.text);

  // Each round mixes in the neighbours' labels, until that tells no more records apart.
  let kinds = new Set(linked.map(({ label }) => label)).size;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const labels = linked.map(({ label, targets, sources }) => {
      const from = sources.map(([position, source]) => `${position}:${source.label}`).sort();
      return digest(`${label} ${targets.map((target) => nodes.get(target)?.label)} ${from}`);
    });
    for (const [index, node] of linked.entries()) node.label = labels[index] as string;
    const before = kinds;
    kinds = new Set(labels).size;
    if (kinds === before) break;
  }
  return [...nodes.values()].filter(({ item }) => !item.isContext);
}
