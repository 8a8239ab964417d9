// Which processes still run. One that has ended may be listed until its exit status is collected, which can be never.
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

interface Processes {
  /** A pid alone may belong to another program by now; with its start time it is unique. Undefined once it has ended. */
  startTime(pid: number): string | undefined;
  groupRuns(group: number): boolean;
}

function liveStat(pid: number | string): { group: number; started?: string } | undefined {
  try {
    // The fields after the program's name.
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8')
      .replace(/^.*\) /s, '')
      .split(' ');
    const { 0: state, 2: group, 17: threads, 19: started } = fields;
    // The state is the first thread's. Ports and files stay open until the last has ended.
    return state === 'Z' && Number(threads) <= 1 ? undefined : { group: Number(group), started };
  } catch {
    return undefined;
  }
}

/** Slim Linux images have no `ps`. */
const fromProc: Processes = {
  startTime(pid) {
    const stat = liveStat(pid);
    return stat && `${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()} ${stat.started}`;
  },
  groupRuns: (group) => readdirSync('/proc').some((name) => /^\d/.test(name) && liveStat(name)?.group === group),
};

/** One column of `ps`, for each chosen process that has not ended. */
function psColumn(column: string, ...choice: string[]): string[] {
  const { stdout } = spawnSync('ps', ['-o', `stat=,${column}=`, ...choice], {
    encoding: 'utf8',
    env: { PATH: process.env.PATH, TZ: 'UTC' },
  });
  return [...(stdout ?? '').matchAll(/^ *[^Z\s]\S* +(.+)/gm)].map(([, value]) => value as string);
}

const fromPs: Processes = {
  startTime: (pid) => psColumn('lstart', '-p', String(pid))[0],
  groupRuns: (group) => psColumn('pgid', '-A').map(Number).includes(group),
};

export const { startTime, groupRuns } = process.platform === 'linux' ? fromProc : fromPs;
