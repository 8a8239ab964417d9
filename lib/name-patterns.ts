/** Whether one of `patterns` names exactly these parts. `*` stands for any text without a dot. */
export function namedBy(patterns: string[]): (...parts: string[]) => boolean {
  const sources = patterns.map((each) => each.replace(/[^\w*]/g, '\\$&').replace(/\*+/g, '[^.]*'));
  const all = new RegExp(`^(?:${sources.join('|')})$`);
  return (...parts) => patterns.length > 0 && all.test(parts.join('.'));
}
