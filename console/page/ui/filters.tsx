// Controls that narrow a view. Each keeps its value in the address.
import { params, setParams } from '../route.ts';

/** `choices` maps each button's text to its value of the parameter `show`. */
export function FilterButtons({ choices }: { choices: Record<string, string> }) {
  const { show } = params.use();
  return (
    <fieldset class="segments" aria-label="Show">
      {Object.entries({ All: undefined, ...choices }).map(([text, value]) => (
        <button key={text} type="button" aria-pressed={show === value} onClick={() => setParams({ show: value })}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}

export const Search = ({ label }: { label: string }) => (
  <input
    type="search"
    aria-label={label}
    placeholder={label}
    value={params.use().search ?? ''}
    onInput={({ currentTarget }) => setParams({ search: currentTarget.value })}
  />
);

const MAX_SEARCH_LENGTH = 200;

/** What was typed in the `Search`, as the API takes it. */
export const useSearch = (): string | undefined =>
  params.use().search?.replace(/\s+/g, ' ').trim().slice(0, MAX_SEARCH_LENGTH) || undefined;

/** A filter that a link has set. */
export const FilterChip = ({ name, text }: { name: string; text: string }) => (
  <button type="button" class="chip" aria-label={`Remove filter: ${text}`} onClick={() => setParams({ [name]: null })}>
    {text} ×
  </button>
);
