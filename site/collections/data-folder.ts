import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { parseJson } from '../json.ts';
import { type Baseline, buildBaseline, type Contents } from './baseline.ts';
import { Copy } from './copy.ts';
import { replaceFile } from './journal.ts';

const FORMAT_VERSION = 1;

const readJson = <T>(file: string): T => parseJson(readFileSync(file), file) as T;

/** The store on disk: a journal for the main store and for each rollout, and the baselines that loads have made. */
export class DataFolder {
  private readonly root: string;

  /** What was stored for another seed is set aside, because its changes are relative to that seed. */
  constructor(dataDir: string, seedHash: string) {
    this.root = join(dataDir, 'site-store');
    const manifest = join(this.root, 'manifest.json');
    const stored = existsSync(manifest) ? readJson<{ version: number; seed: string }>(manifest) : undefined;
    if (stored && stored.version !== FORMAT_VERSION) {
      throw new Error(`${this.root} has format ${stored.version}, from a later Stagecue. Upgrade, or delete it.`);
    }
    if (stored?.seed === seedHash) return;
    if (stored) {
      const aside = `${this.root}.previous`;
      rmSync(aside, { recursive: true, force: true });
      renameSync(this.root, aside);
      console.warn(`The seed has changed, so the store starts from it. The earlier store is in ${aside}`);
    }
    for (const folder of ['rollouts', 'baselines'])
      mkdirSync(join(this.root, folder), { recursive: true, mode: 0o700 });
    replaceFile(manifest, JSON.stringify({ version: FORMAT_VERSION, seed: seedHash }));
  }

  journalFile(rollout: string | undefined): string {
    return rollout ? join(this.root, 'rollouts', `${rollout}.jsonl`) : join(this.root, 'main.jsonl');
  }

  rollouts(): string[] {
    return this.list('rollouts', '.jsonl');
  }

  baselineIds(): string[] {
    return this.list('baselines', '.json');
  }

  readBaseline(id: string): Baseline {
    return buildBaseline(readJson<Contents>(this.baselineFile(id)), [], {}, id);
  }

  writeBaseline(baseline: Baseline): void {
    replaceFile(this.baselineFile(baseline.id), JSON.stringify(new Copy(baseline).contents()));
  }

  removeBaseline(id: string): void {
    rmSync(this.baselineFile(id), { force: true });
  }

  private baselineFile(id: string): string {
    return join(this.root, 'baselines', `${id}.json`);
  }

  private list(folder: string, extension: string): string[] {
    const files = readdirSync(join(this.root, folder)).filter((file) => file.endsWith(extension));
    return files.map((file) => basename(file, extension));
  }
}
