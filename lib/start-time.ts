import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

/** Slim Linux images have no `ps`. */
function fromProc(pid: number): string | undefined {
  try {
    // The fields after the program's name: state first, start time twentieth.
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8')
      .replace(/^.*\) /s, '')
      .split(' ');
    const boot = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
    return fields[0] === 'Z' ? undefined : `${boot} ${fields[19]}`;
  } catch {
    return undefined;
  }
}

function fromPs(pid: number): string | undefined {
  const { stdout } = spawnSync('ps', ['-o', 'stat=,lstart=', '-p', String(pid)], {
    encoding: 'utf8',
    env: { PATH: process.env.PATH, TZ: 'UTC' },
  });
  return /^\s*[^Z\s]\S*\s+(.+)/.exec(stdout ?? '')?.[1];
}

/** A pid alone may belong to another program by now; with its start time it is unique. Undefined once it has ended. */
export const startTime = process.platform === 'linux' ? fromProc : fromPs;
