import type { StateSetting } from '../../upstreams/state/schema.ts';

/** How to make one copy of a site or server, from its entry in the config file. */
export interface Recipe {
  pool: string;
  /** Its kind and name, which stay when the entry is edited. */
  entry: string;
  kind: 'website' | 'server';
  poolSize: number;
  max: number;
  /** The config file's folder. */
  cwd: string;
  /** What each copy's folder starts as. */
  folder?: string;
  command?: string[];
  isStdio: boolean;
  create?: string[];
  destroy?: string[];
  env: Record<string, string>;
  inherited: NodeJS.ProcessEnv;
  /** Values that its programs may print, and we must not repeat. */
  secrets: string[];
  state?: StateSetting;
}

export interface Places {
  port?: number;
  dir: string;
}

/** Fills in `{port}` and `{dir}`. */
export const fillIn = (text: string, places: Places): string =>
  text.replace(/\{(port|dir)\}/g, (whole, name: keyof Places) => String(places[name] ?? whole));

export const fillInValues = (variables: Record<string, string>, places: Places): Record<string, string> =>
  Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, fillIn(value, places)]));
