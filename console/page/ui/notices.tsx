import { sharedValue } from '../shared-value.ts';

interface Notice {
  text: string;
  isFailure?: boolean;
}

const SHOWN_MS = 6000;

const latest = sharedValue<Notice | undefined>(undefined);

const hideLater = (notice: Notice): void =>
  void setTimeout(() => latest.get() === notice && latest.set(undefined), SHOWN_MS);

/** A failure stays until it is dismissed or withdrawn. */
export function announce(notice: Notice): void {
  latest.set(notice);
  if (!notice.isFailure) hideLater(notice);
}

/** For a failure whose cause has passed. */
export function withdraw(text: string): void {
  const notice = latest.get();
  if (notice?.text === text) hideLater(notice);
}

export function Notices() {
  const notice = latest.use();
  return (
    <div class="notices" aria-live="polite">
      {notice && (
        <div class={notice.isFailure ? 'notice bad' : 'notice'}>
          <span>{notice.text}</span>
          <button type="button" onClick={() => latest.set(undefined)}>
            Dismiss
          </button>
        </div>
      )}
    </div>
  );
}
