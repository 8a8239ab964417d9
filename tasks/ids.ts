/** A name with variants stands for all of them, and no name for every task. Other names are kept as they are. */
export function taskIds(tasks: { name: string; variants: number }[], given: string[]): string[] {
  const counts = new Map(tasks.map(({ name, variants }) => [name, variants]));
  const ids = (given.length > 0 ? [...new Set(given)] : [...counts.keys()]).flatMap((name) =>
    counts.get(name) ? Array.from({ length: counts.get(name) ?? 0 }, (_, row) => `${name}/${row}`) : name,
  );
  return [...new Set(ids)];
}
