import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { InvalidParams, SiteError } from '../errors.ts';
import { parseJson } from '../json.ts';
import { type Baseline, buildBaseline, EMPTY, type Part, type Schemas } from './baseline.ts';
import { DataFolder } from './data-folder.ts';
import { readJournal } from './journal.ts';
import { Universe } from './universe.ts';

export interface UniversesOptions {
  seedFile?: string;
  dataDir?: string;
  schemas: Schemas;
}

const ROLLOUT_ID = /^[a-z0-9_-]{1,128}$/;
const MAX_ROLLOUTS = 100_000;

/** The main store's universe and each rollout's. */
export class Universes {
  readonly main: Universe;
  readonly schemas: Schemas;
  private readonly rollouts = new Map<string, Universe>();
  private readonly folder?: DataFolder;
  private readonly storedBaselines: Set<string>;

  constructor({ seedFile, dataDir, schemas }: UniversesOptions) {
    const source = seedFile ?? 'the seed';
    const seedBytes = seedFile ? readFileSync(seedFile) : '{}';
    const seed = buildBaseline({ data: {} }, [{ source, data: parseJson(seedBytes, source) }], schemas, 'seed');
    const folder = dataDir ? new DataFolder(dataDir, createHash('sha256').update(seedBytes).digest('hex')) : undefined;
    this.schemas = schemas;
    this.folder = folder;
    this.storedBaselines = new Set(folder?.baselineIds());

    const baselines = new Map([seed, EMPTY].map((baseline) => [baseline.id, baseline]));
    const baselineById = (id: string): Baseline => {
      if (folder && !baselines.has(id)) baselines.set(id, folder.readBaseline(id));
      return baselines.get(id) as Baseline;
    };
    const reopen = (rollout?: string): Universe => {
      const file = folder?.journalFile(rollout);
      const universe = new Universe(seed, file);
      if (file && existsSync(file)) universe.replay(readJournal(file), baselineById);
      universe.save();
      return universe;
    };
    this.main = reopen();
    for (const rollout of folder?.rollouts() ?? []) this.rollouts.set(rollout, reopen(rollout));
    this.dropUnusedBaselines();
  }

  /** A rollout that is new starts from the main store's initial state. */
  open(rollout: string | undefined): Universe {
    if (rollout === undefined) return this.main;
    const existing = this.rollouts.get(rollout);
    if (existing) return existing;
    if (!ROLLOUT_ID.test(rollout)) throw new InvalidParams('a rollout id is 1 to 128 of a-z, 0-9, "_" and "-"');
    if (this.rollouts.size >= MAX_ROLLOUTS) {
      throw new SiteError(`the site has ${MAX_ROLLOUTS} rollouts; release some`, {
        status: 429,
        code: 'too_many_rollouts',
      });
    }
    const universe = new Universe(this.main.main.baseline, this.folder?.journalFile(rollout));
    universe.save();
    this.rollouts.set(rollout, universe);
    return universe;
  }

  release(rollout: string): void {
    this.rollouts.get(rollout)?.discard();
    this.rollouts.delete(rollout);
    this.dropUnusedBaselines();
  }

  /** Appends the parts to the current data, which becomes the initial state. */
  load(universe: Universe, parts: Part[]): void {
    const baseline = buildBaseline(universe.main.contents(), parts, this.schemas);
    if (this.folder) {
      this.folder.writeBaseline(baseline);
      this.storedBaselines.add(baseline.id);
    }
    universe.rebase(baseline);
    this.dropUnusedBaselines();
  }

  empty(universe: Universe): void {
    universe.empty();
    this.dropUnusedBaselines();
  }

  flush(): void {
    for (const universe of this.everyUniverse()) universe.flush();
  }

  private *everyUniverse(): Generator<Universe> {
    yield this.main;
    yield* this.rollouts.values();
  }

  private dropUnusedBaselines(): void {
    const unused = new Set(this.storedBaselines);
    for (const { copies } of this.everyUniverse()) {
      if (unused.size === 0) return;
      for (const { baseline } of copies.values()) unused.delete(baseline.id);
    }
    for (const id of unused) {
      this.folder?.removeBaseline(id);
      this.storedBaselines.delete(id);
    }
  }
}
