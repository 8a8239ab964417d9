import { useState } from 'preact/hooks';
import { params, setParams } from '../route.ts';

export const PAGE_SIZE = 50;

export interface Paging<Cursor> {
  /** Absent on the newest page. */
  cursor?: Cursor;
  trail: Cursor[];
  setTrail(trail: Cursor[]): void;
}

/** The cursors that led to the page are kept in the address. */
export function usePaging<Cursor extends string = string>(): Paging<Cursor> {
  const trail = (params.use().pages?.split('_') ?? []) as Cursor[];
  return { cursor: trail.at(-1), trail, setTrail: (to) => setParams({ pages: to.join('_') }) };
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
export function useSome<T>(items: T[], atFirst = PAGE_SIZE) {
  const [limit, setLimit] = useState(atFirst);
  const more = items.length > limit && (
    <button type="button" class="more" onClick={() => setLimit(limit + PAGE_SIZE)}>
      Show more ({items.length - limit} left)
    </button>
  );
  return [items.slice(0, limit), more] as const;
}
