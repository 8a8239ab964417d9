import type { ComponentChildren, RefObject } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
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

/** Keeps Escape from closing the dialog of a form that was typed in. True once it has done so. */
function useKeptDraft(form: RefObject<HTMLFormElement | null>): boolean {
  const [isKept, setKept] = useState(false);
  useLayoutEffect(() => {
    const dialog = form.current?.closest('dialog');
    // On the key, since a browser lets a dialog refuse to close only once in a row.
    function keep(event: KeyboardEvent): void {
      if (event.key !== 'Escape') return;
      event.preventDefault();
      setKept(true);
    }
    const watch = () => document.addEventListener('keydown', keep);
    dialog?.addEventListener('input', watch);
    return () => {
      dialog?.removeEventListener('input', watch);
      document.removeEventListener('keydown', keep);
    };
  }, []);
  return isKept;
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
  const isKept = useKeptDraft(form);
  const message = failure ?? problem;
  // In a long form, Enter can be pressed far above where the answer appears.
  useLayoutEffect(() => {
    if (failure || isKept) form.current?.lastElementChild?.scrollIntoView({ block: 'nearest' });
  }, [failure, isKept]);
  return (
    <form ref={form} class="stack" onSubmit={submitted}>
      {children}
      {message && <Failure message={message} />}
      <div class="cluster end">
        {isKept && (
          <span class="muted" role="status">
            Press Cancel to drop what you typed.
          </span>
        )}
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

interface ChoiceProps {
  label: string;
  name: string;
  /** The text of each value. */
  options: Record<string, string>;
  first?: string;
  hint?: string;
  onChoose?(value: string): void;
}

export const Choice = ({ label, name, options, first, hint, onChoose }: ChoiceProps) => (
  <Field label={label} hint={hint}>
    <select name={name} onChange={({ currentTarget }) => onChoose?.(currentTarget.value)}>
      {Object.entries(options).map(([value, text]) => (
        <option key={value} value={value} selected={value === first}>
          {text}
        </option>
      ))}
    </select>
  </Field>
);

export const Check = ({ label, name, isOn }: { label: string; name: string; isOn?: boolean }) => (
  <label class="check">
    <input type="checkbox" name={name} defaultChecked={isOn} />
    {label}
  </label>
);
