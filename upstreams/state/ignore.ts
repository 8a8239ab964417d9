export interface Ignored {
  collection(name: string): boolean;
  field(collection: string, name: string): boolean;
}

const literally = (text: string): string => text.replace(/[\\^$.+?()[\]{}|]/g, '\\$&');

/** `*` stops at a dot, so that a pattern for collections never hides a field. */
export function ignoring(entries: string[]): Ignored {
  const patterns = entries.map((entry) => new RegExp(`^${literally(entry).replace(/\*+/g, '[^.]*')}$`));
  const matches = (name: string): boolean => patterns.some((pattern) => pattern.test(name));
  return { collection: matches, field: (collection, name) => patterns.length > 0 && matches(`${collection}.${name}`) };
}
