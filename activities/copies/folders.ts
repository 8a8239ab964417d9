import { execFile } from 'node:child_process';
import { constants, existsSync, statSync } from 'node:fs';
import { cp, mkdir, readdir, realpath, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { stopOrphan } from '../../lib/programs.ts';

/** What is kept on disk for one copy. */
export interface CopyFolder {
  root: string;
  /** The copy of the entry's folder: `{dir}`. */
  dir: string;
  stateDir: string;
  logFile: string;
}

/** The copies' folders on this worker's machine. Other workers, and other installations, may use the same place. */
export class CopyFolders {
  private readonly place: string;
  private readonly prefix: string;
  /** Never copied, even from inside an entry's folder. */
  private readonly ours: string[];

  constructor(place: string, installation: string, dataDir: string) {
    this.place = place;
    this.prefix = `${installation.slice(-8)}-`;
    this.ours = [place, dataDir];
  }

  of(id: string): CopyFolder {
    const root = join(this.place, this.prefix + id);
    return { root, dir: join(root, 'dir'), stateDir: join(root, 'state'), logFile: join(root, 'output.log') };
  }

  async make(id: string, source?: string): Promise<CopyFolder> {
    const folder = this.of(id);
    for (const path of [folder.dir, folder.stateDir]) await mkdir(path, { recursive: true, mode: 0o700 });
    if (source === undefined) return folder;
    const ours = await Promise.all(this.ours.filter(existsSync).map((path) => realpath(path)));
    if (!statSync(source, { throwIfNoEntry: false })?.isDirectory())
      throw new Error(`perRollout.copy names ${source}, which is not a folder on its worker's machine`);
    const from = await realpath(source);
    // One by one, since `cp` refuses a folder that holds its destination, as the config file's own does.
    const copies = (await readdir(from)).map((name) =>
      cp(join(from, name), join(folder.dir, name), {
        recursive: true,
        mode: constants.COPYFILE_FICLONE,
        preserveTimestamps: true,
        // Or a link inside the folder would lead back to the original.
        verbatimSymlinks: true,
        filter: (path) => !ours.includes(path),
      }),
    );
    await Promise.allSettled(copies);
    await Promise.all(copies);
    return folder;
  }

  async ids(): Promise<string[]> {
    const names = existsSync(this.place) ? await readdir(this.place) : [];
    return names.filter((name) => name.startsWith(this.prefix)).map((name) => name.slice(this.prefix.length));
  }

  /** With whatever still runs there. */
  async remove(id: string): Promise<void> {
    const { root } = this.of(id);
    const names = await readdir(root).catch(() => []);
    for (const name of names.filter((each) => each.endsWith('.pid'))) await stopOrphan(join(root, name));
    const removeAll = (): Promise<void> => rm(root, { recursive: true, force: true, maxRetries: 3 });
    // Nothing can be removed from a read-only folder.
    await removeAll().catch(() => promisify(execFile)('chmod', ['-R', 'u+rwX', root]).then(removeAll));
  }
}
