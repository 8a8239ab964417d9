import { closeSync, fsyncSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname } from 'node:path';

/** For tidying up, whose failure must not change what the caller is told. */
export function tryTo(work: () => void): void {
  try {
    work();
  } catch {}
}

function syncFolder(folder: string): void {
  const descriptor = openSync(folder, 'r');
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** If it throws, the file is as it was. */
export function replaceFile(file: string, content: string): void {
  const draft = `${file}.tmp`;
  try {
    writeFileSync(draft, content, { mode: 0o600, flush: true });
    renameSync(draft, file);
  } catch (error) {
    tryTo(() => rmSync(draft));
    throw error;
  }
  // Not every system can sync a folder.
  tryTo(() => syncFolder(dirname(file)));
}

export async function syncFile(file: string): Promise<void> {
  const handle = await open(file, 'r+');
  await handle.datasync().finally(() => handle.close());
}
