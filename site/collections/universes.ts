import { hash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { InvalidParams, SiteError } from '../errors.ts';
import { parseJson } from '../json.ts';
import { type Baseline, buildBaseline, EMPTY, type Part, type Schemas } from './baseline.ts';
import { DataFolder } from './data-folder.ts';
import { readJournal } from './journal.ts';
import { KINDS, type Kind, type Owner, ownerOf, type Scope } from './scope.ts';
import { Universe } from './universe.ts';

export interface UniversesOptions {
  seedFile?: string;
  dataDir?: string;
  schemas: Schemas;
}

const ID = /^[a-z0-9_-]{1,128}$/;
const ID_NAMES = { env: 'an env key', rollout: 'a rollout id' };
const MAX_OF_A_KIND = 100_000;

/** The main store's universe, each env's and each rollout's. */
export class Universes {
  readonly main: Universe;
  readonly schemas: Schemas;
  private readonly seed: Baseline;
  private readonly owned: Record<Kind, Map<string, Universe>> = { env: new Map(), rollout: new Map() };
  private readonly folder?: DataFolder;

  constructor({ seedFile, dataDir, schemas }: UniversesOptions) {
    const source = seedFile ?? 'the seed';
    const seedBytes = seedFile ? readFileSync(seedFile) : '{}';
    const seed = buildBaseline({ data: {} }, [{ source, data: parseJson(seedBytes, source) }], schemas, 'seed');
    const folder = dataDir ? new DataFolder(dataDir, hash('sha256', seedBytes)) : undefined;
    this.seed = seed;
    this.schemas = schemas;
    this.folder = folder;

    const baselines = new Map([seed, EMPTY].map((baseline) => [baseline.id, baseline]));
    const baselineById = (id: string): Baseline => {
      if (folder && !baselines.has(id)) baselines.set(id, folder.readBaseline(id));
      return baselines.get(id) as Baseline;
    };
    const reopen = (owner?: Owner): Universe => {
      const file = folder?.journalFile(owner);
      const universe = new Universe(seed, file);
      if (file && existsSync(file)) universe.replay(readJournal(file), baselineById);
      else universe.save();
      return universe;
    };
    this.main = reopen();
    for (const kind of KINDS)
      for (const id of folder?.idsOf(kind) ?? []) this.owned[kind].set(id, reopen({ kind, id }));
    this.dropUnusedBaselines();
  }

  /** An env that is new starts from the seed. A rollout that is new starts from its env's initial state. */
  open(scope: Scope): Universe {
    const owner = ownerOf(scope);
    if (!owner) return this.main;
    const malformed = KINDS.find((kind) => scope[kind] !== undefined && !ID.test(scope[kind]));
    if (malformed) throw new InvalidParams(`${ID_NAMES[malformed]} is 1 to 128 of a-z, 0-9, "_" and "-"`);
    const { kind, id } = owner;
    const existing = this.owned[kind].get(id);
    if (existing) return existing;
    if (this.owned[kind].size >= MAX_OF_A_KIND) {
      throw new SiteError(`the site has ${MAX_OF_A_KIND} ${kind}s; release some`, {
        status: 429,
        code: `too_many_${kind}s`,
      });
    }
    const parent = scope.env === undefined ? this.main : this.owned.env.get(scope.env);
    const universe = new Universe(parent?.main.baseline ?? this.seed, this.folder?.journalFile(owner));
    universe.save();
    this.owned[kind].set(id, universe);
    return universe;
  }

  /** The main store is nobody's copy, so it is never freed. */
  release(scope: Scope): void {
    const owner = ownerOf(scope);
    if (!owner) return;
    this.owned[owner.kind].get(owner.id)?.journal?.remove();
    this.owned[owner.kind].delete(owner.id);
    this.dropUnusedBaselines();
  }

  /** Appends the parts to the current data, which becomes the initial state. */
  load(universe: Universe, parts: Part[]): void {
    universe.flush();
    const baseline = buildBaseline(universe.main.contents(), parts, this.schemas);
    try {
      this.folder?.writeBaseline(baseline);
      universe.rebase(baseline);
    } finally {
      this.dropUnusedBaselines();
    }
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
    for (const kind of KINDS) yield* this.owned[kind].values();
  }

  private dropUnusedBaselines(): void {
    const unused = new Set(this.folder?.baselineIds);
    for (const { copies } of this.everyUniverse()) {
      if (unused.size === 0) return;
      for (const { baseline } of copies.values()) unused.delete(baseline.id);
    }
    for (const id of unused) this.folder?.removeBaseline(id);
  }
}
