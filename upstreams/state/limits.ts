const MIB = 1024 * 1024;

/** Longer text is reported by its size and hash. */
export const MAX_VALUE_BYTES = 64 * 1024;
export const MAX_CHANGED_RECORDS = 10_000;
const MAX_CHANGED_BYTES = 32 * MIB;
export const MAX_DOCUMENT_BYTES = 64 * MIB;
export const MAX_FILES = 100_000;
/** Of a database, or of all the files in a folder. */
export const MAX_STATE_BYTES = 4096 * MIB;
export const COMMAND_TIMEOUT_MS = 30_000;
/** How long a busy database or a half-written file is waited for. */
export const PATIENCE_MS = 2000;

/** The look failed because of what the data is, so whoever wrote it is the cause. */
export class BadData extends Error {}

export function checkSize(bytes: number, limit: number, what = 'it'): void {
  if (bytes > limit) throw new BadData(`${what} is over the limit of ${limit / MIB} MiB`);
}

export function checkChanges(records: number, bytes = 0): void {
  if (records > MAX_CHANGED_RECORDS) {
    throw new BadData(`more than ${MAX_CHANGED_RECORDS} records changed; list what is not state under \`ignore\``);
  }
  checkSize(bytes, MAX_CHANGED_BYTES, 'the size of the changed records');
}
