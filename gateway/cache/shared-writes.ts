import type { Queryable } from '../../store/database.ts';
import { type SharedWrite, saveSharedWrites } from '../../store/envs/sharing.ts';

/** The writes of envs to data that others may have too, until they are in Postgres. */
export class SharedWrites {
  private readonly unsaved = new Map<string, SharedWrite>();
  private lastSaved = new Set<string>();

  /** Gives whether it is the env's first there for a while, which should be saved at once. */
  note(ref: string, address: string): boolean {
    const key = `${ref} ${address}`;
    const isNews = !this.unsaved.has(key) && !this.lastSaved.has(key);
    this.unsaved.set(key, { ref, address, atMs: Date.now() });
    return isNews;
  }

  async save(db: Queryable): Promise<void> {
    const writes = new Map(this.unsaved);
    if (writes.size > 0) await saveSharedWrites(db, [...writes.values()]);
    for (const [key, write] of writes) if (this.unsaved.get(key) === write) this.unsaved.delete(key);
    this.lastSaved = new Set(writes.keys());
  }
}
