import type { ComponentChildren } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Stagecue`;
  }, [title]);
}

interface PageProps {
  title: string;
  badge?: ComponentChildren;
  facts?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, badge, facts, actions, children }: PageProps) {
  useTitle(title);
  return (
    <>
      <header class="page-head">
        <div>
          <div class="cluster">
            <h1>{title}</h1>
            {badge}
          </div>
          {facts && <div class="facts">{facts}</div>}
        </div>
        <div class="cluster">{actions}</div>
      </header>
      {children}
    </>
  );
}

export const Card = (props: { title: ComponentChildren; aside?: ComponentChildren; children: ComponentChildren }) => (
  <section class="card">
    <header class="bar">
      <h2>{props.title}</h2>
      {props.aside}
    </header>
    {props.children}
  </section>
);

export function Table({ columns, children }: { columns: string[]; children: ComponentChildren }) {
  const body = useRef<HTMLTableSectionElement>(null);
  // For a phone, where the heading is not shown.
  useLayoutEffect(() => {
    for (const cell of body.current?.querySelectorAll('td') ?? []) cell.dataset.column = columns[cell.cellIndex] ?? '';
  });
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column} scope="col">
                {column}
              </th>
            ))}
          </tr>
        </thead>
        <tbody ref={body}>{children}</tbody>
      </table>
    </div>
  );
}

const TONES: Record<string, string> = {
  good: 'fired succeeded active valid added pass holds',
  bad: 'failed invalid removed fail fails',
  busy: 'firing queued starting running cancelling paused',
  ready: 'armed rollout',
  agent: 'agent',
  world: 'world',
};

/** `tone` is the word whose colour it takes, if that is not its own text. */
export function Badge({ children: text, tone: word = text }: { children: string; tone?: string }) {
  const tone = Object.keys(TONES).find((name) => TONES[name]?.split(' ').includes(word));
  return <span class={`badge ${tone ?? ''}`}>{text}</span>;
}
