import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';

export function Dialog({ title, onClose, children }: { title: string; onClose(): void; children: ComponentChildren }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    const shown = dialog.current;
    shown?.showModal();
    return () => {
      shown?.close();
      opener?.focus();
    };
  }, []);
  return (
    <dialog
      ref={dialog}
      aria-labelledby={heading}
      onClose={({ currentTarget }) => currentTarget.isConnected && onClose()}
    >
      <h2 id={heading}>{title}</h2>
      {children}
    </dialog>
  );
}

/** A dialog that only tells. */
export const Report = ({ children, ...props }: Parameters<typeof Dialog>[0]) => (
  <Dialog {...props}>
    <div class="stack">
      {children}
      <div class="cluster end">
        <button type="button" class="primary" onClick={props.onClose}>
          Done
        </button>
      </div>
    </div>
  </Dialog>
);
