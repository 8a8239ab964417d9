import type { ComponentChildren } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { announce } from './notices.tsx';
import { Failure } from './states.tsx';
import { useWork } from './work.ts';

export type Values = Record<string, string | undefined>;

export interface FormProps {
  submit: string;
  onSubmit(values: Values): Promise<unknown>;
  onCancel?(): void;
  isDangerous?: boolean;
  problem?: string;
  children: ComponentChildren;
}

export function Form({ submit, onSubmit, onCancel, isDangerous, problem, children }: FormProps) {
  const [failure, setFailure] = useState<string>();
  const form = useRef<HTMLFormElement>(null);
  // Its dialog may have been closed meanwhile.
  const [isBusy, start] = useWork((text) => (form.current ? setFailure(text) : announce({ text, isFailure: true })));
  function submitted(event: SubmitEvent): void {
    event.preventDefault();
    const filledIn = [...new FormData(event.target as HTMLFormElement)].filter(([, value]) => value !== '');
    setFailure(undefined);
    start(() => onSubmit(Object.fromEntries(filledIn) as Values));
  }
  const message = failure ?? problem;
  return (
    <form ref={form} class="stack" onSubmit={submitted}>
      {children}
      {message && <Failure message={message} />}
      <div class="cluster end">
        {onCancel && (
          <button type="button" onClick={onCancel}>
            Cancel
          </button>
        )}
        <button type="submit" class={isDangerous ? 'danger' : 'primary'} aria-busy={isBusy}>
          {submit}
        </button>
      </div>
    </form>
  );
}

export const Field = ({ label, hint, children }: { label: string; hint?: string; children: ComponentChildren }) => (
  // biome-ignore lint/a11y/noLabelWithoutControl: the control is among the children
  <label class="field">
    <span>{label}</span>
    {children}
    {hint && <small>{hint}</small>}
  </label>
);
