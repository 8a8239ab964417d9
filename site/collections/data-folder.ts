import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { NotStored } from '../errors.ts';
import { parseJson } from '../json.ts';
import { type Baseline, buildBaseline, type Contents } from './baseline.ts';
import { Copy } from './copy.ts';
import { replaceFile, tryTo } from './files.ts';
import type { Kind, Owner } from './scope.ts';

/** Format 2 adds envs' journals, and who added, edited and removed each record. Format 1's files are read as they are. */
const FORMAT_VERSION = 2;

const readJson = <T>(file: string): T => parseJson(readFileSync(file), file) as T;

/** The store on disk: a journal for the main store, each env and each rollout, and the baselines that loads made. */
export class DataFolder {
  readonly baselineIds: Set<string>;
  private readonly root: string;

  /** What was stored for another seed is set aside, because its changes are relative to that seed. */
  constructor(dataDir: string, seedHash: string) {
    this.root = join(dataDir, 'site-store');
    const manifest = join(this.root, 'manifest.json');
    const stored = existsSync(manifest) ? readJson<{ version: number; seed: string }>(manifest) : undefined;
    if (stored && stored.version > FORMAT_VERSION) {
      throw new Error(`${this.root} has format ${stored.version}, from a later Stagecue. Upgrade, or delete it.`);
    }
    if (stored && stored.seed !== seedHash) {
      const aside = `${this.root}.previous`;
      rmSync(aside, { recursive: true, force: true });
      renameSync(this.root, aside);
      console.warn(`The seed has changed, so the store starts from it. The earlier store is in ${aside}`);
    }
    if (stored?.seed !== seedHash || stored.version !== FORMAT_VERSION) {
      for (const folder of ['envs', 'rollouts', 'baselines'])
        mkdirSync(join(this.root, folder), { recursive: true, mode: 0o700 });
      replaceFile(manifest, JSON.stringify({ version: FORMAT_VERSION, seed: seedHash }));
    }
    this.baselineIds = new Set(this.list('baselines', '.json'));
  }

  journalFile(owner: Owner | undefined): string {
    return owner ? join(this.root, `${owner.kind}s`, `${owner.id}.jsonl`) : join(this.root, 'main.jsonl');
  }

  idsOf(kind: Kind): string[] {
    return this.list(`${kind}s`, '.jsonl');
  }

  readBaseline(id: string): Baseline {
    return buildBaseline(readJson<Contents>(this.baselineFile(id)), [], {}, id);
  }

  writeBaseline(baseline: Baseline): void {
    try {
      replaceFile(this.baselineFile(baseline.id), JSON.stringify(new Copy(baseline).contents()));
    } catch (error) {
      console.error(error);
      throw new NotStored();
    }
    this.baselineIds.add(baseline.id);
  }

  removeBaseline(id: string): void {
    tryTo(() => rmSync(this.baselineFile(id)));
    this.baselineIds.delete(id);
  }

  private baselineFile(id: string): string {
    return join(this.root, 'baselines', `${id}.json`);
  }

  private list(folder: string, extension: string): string[] {
    const files = readdirSync(join(this.root, folder)).filter((file) => file.endsWith(extension));
    return files.map((file) => basename(file, extension));
  }
}
