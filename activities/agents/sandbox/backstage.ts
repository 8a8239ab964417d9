/** What a sandboxed agent is kept from, and the one way in. Paths are absolute. */
export interface Backstage {
  configFile?: string;
  /** The files that the config's tasks name, graders' scripts included, which hold their answers. */
  taskFiles: string[];
  /** Files and folders that the agent cannot read. */
  secrets: string[];
  /** Files and folders that are run outside a sandbox, now or at the next start. The agent cannot change them. */
  code: string[];
  /** The programs of the commands that run outside a sandbox. */
  programs: string[];
  /** The URLs of Temporal, Postgres, the console, and every env's sites and servers. */
  urls: string[];
  gateway: { url: string; hostSuffix: string };
}
