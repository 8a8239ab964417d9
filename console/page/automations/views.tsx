import { useState } from 'preact/hooks';
import type { Query } from '../api.ts';
import type { Paging } from '../ui/pager.tsx';

/** The query of the chosen view of a list, which is none for All, and the buttons that choose. */
export function useViews(narrower: Record<string, Query>, paging: Paging<string>) {
  const [chosen, setChosen] = useState('All');
  function choose(name: string): void {
    setChosen(name);
    paging.setTrail([]);
  }
  const buttons = (
    <fieldset class="segments" aria-label="Show">
      {['All', ...Object.keys(narrower)].map((name) => (
        <button key={name} type="button" aria-pressed={name === chosen} onClick={() => choose(name)}>
          {name}
        </button>
      ))}
    </fieldset>
  );
  return [narrower[chosen], buttons] as const;
}
