import { useState } from 'preact/hooks';

export const PAGE_SIZE = 50;

export interface Paging<Cursor> {
  /** Absent on the newest page. */
  cursor?: Cursor;
  trail: Cursor[];
  setTrail(trail: Cursor[]): void;
}

export function usePaging<Cursor>(): Paging<Cursor> {
  const [trail, setTrail] = useState<Cursor[]>([]);
  return { cursor: trail.at(-1), trail, setTrail };
}

export function Pager<Cursor>({ paging, older }: { paging: Paging<Cursor>; older?: Cursor | null }) {
  const { trail, setTrail } = paging;
  if (trail.length === 0 && !older) return null;
  // Not `disabled`, which would drop the keyboard's focus on reaching an end.
  const step = (text: string, to?: Cursor[]) => (
    <button type="button" aria-disabled={!to} onClick={() => to && setTrail(to)}>
      {text}
    </button>
  );
  return (
    <nav class="cluster" aria-label="Pages">
      {step('Older', older && older !== paging.cursor ? [...trail, older] : undefined)}
      {step('Newer', trail.length > 0 ? trail.slice(0, -1) : undefined)}
      {step('Newest', trail.length > 0 ? [] : undefined)}
    </nav>
  );
}

/** The start of a list that came whole, and a button for more of it. */
export function useSome<T>(items: T[]) {
  const [limit, setLimit] = useState(PAGE_SIZE);
  const more = items.length > limit && (
    <button type="button" class="more" onClick={() => setLimit(limit + PAGE_SIZE)}>
      Show more ({items.length - limit} left)
    </button>
  );
  return [items.slice(0, limit), more] as const;
}
