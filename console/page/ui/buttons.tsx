import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { Dialog } from './dialog.tsx';
import { Form, type FormProps, type Values } from './form.tsx';
import { announce } from './notices.tsx';
import { useWork, type Work } from './work.ts';

export function ActionButton({ work, label, children }: { work: Work; label?: string; children: ComponentChildren }) {
  const [isBusy, start] = useWork((text) => announce({ text, isFailure: true }));
  return (
    // A quick answer can come between the clicks of a double click.
    <button type="button" aria-busy={isBusy} aria-label={label} onClick={({ detail }) => detail < 2 && start(work)}>
      {children}
    </button>
  );
}

interface FormButtonProps extends FormProps {
  text: string;
  title: string;
  isPrimary?: boolean;
  /** For work that may take long: what it is waiting for. */
  whileBusy?: string;
}

/** Opens a form, or asks to confirm. Work that has begun cannot be called back, so it offers no Cancel. */
export function FormButton({ text, title, isPrimary, whileBusy, onSubmit, children, ...form }: FormButtonProps) {
  const [isOpen, setOpen] = useState(false);
  const [isBusy, setBusy] = useState(false);
  const close = () => setOpen(false);
  async function submit(values: Values): Promise<unknown> {
    setBusy(true);
    const outcome = await onSubmit(values).finally(() => setBusy(false));
    close();
    return outcome;
  }
  return (
    <>
      <button type="button" class={isPrimary ? 'primary' : undefined} onClick={() => setOpen(true)}>
        {text}
      </button>
      {isOpen && (
        <Dialog title={title} onClose={close}>
          <div hidden={isBusy && whileBusy !== undefined}>
            <Form {...form} onSubmit={submit} onCancel={isBusy ? undefined : close}>
              {children}
            </Form>
          </div>
          {isBusy && whileBusy && (
            <div class="stack">
              <p role="status">{whileBusy} It goes on if you close this.</p>
              <div class="cluster end">
                <button type="button" onClick={close}>
                  Close
                </button>
              </div>
            </div>
          )}
        </Dialog>
      )}
    </>
  );
}

export function Copyable({ name, text }: { name: string; text: string }) {
  const [isCopied, setCopied] = useState(false);
  async function copy(): Promise<void> {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 2000);
  }
  return (
    <figure class="copyable" aria-label={name}>
      <figcaption>{name}</figcaption>
      <div>
        <pre>{text}</pre>
        {/* Browsers offer the clipboard only on https and loopback. */}
        {isSecureContext && (
          <ActionButton work={copy} label={`Copy ${name.toLowerCase()}`}>
            {isCopied ? 'Copied' : 'Copy'}
          </ActionButton>
        )}
      </div>
    </figure>
  );
}
