import type { ComponentChildren } from 'preact';
import { type Resource, refresh } from '../resource.ts';

export const Empty = ({ title, children }: { title: string; children?: ComponentChildren }) => (
  <div class="empty">
    <strong>{title}</strong>
    {children && <p>{children}</p>}
  </div>
);

export const Failure = ({ message, children }: { message: string; children?: ComponentChildren }) => (
  <div class="failure" role="alert">
    <span>{message}</span>
    {children}
  </div>
);

/** Loading, then the data, with the latest failure above it. */
export function Loaded<T>({ from, children }: { from: Resource<T>; children: (data: T) => ComponentChildren }) {
  const { data, error } = from;
  return (
    <>
      {error && (
        <Failure message={data === undefined ? error.message : `${error.message} What you see may be out of date.`}>
          <button type="button" onClick={refresh}>
            Try again
          </button>
        </Failure>
      )}
      {data !== undefined && children(data)}
      {data === undefined && !error && (
        <div class="loading" role="status">
          Loading…
        </div>
      )}
    </>
  );
}
