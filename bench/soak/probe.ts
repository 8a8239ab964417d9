import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { eventually } from '../../test/support/wait.ts';
import type { Running } from '../chaos/cluster.ts';

const REPORT_HEAP = `process.on('SIGUSR2', () => { gc(); console.log('heap', process.memoryUsage().heapUsed) })`;

/** Lets `heapMib` ask a Node process what it holds after a collection. */
export const PROBED = `--expose-gc --import=data:text/javascript,${encodeURIComponent(REPORT_HEAP).replaceAll("'", '%27')}`;

export async function heapMib(running: Running): Promise<number> {
  const from = running.stdout.length;
  running.child.kill('SIGUSR2');
  const bytes = await eventually(() => (/^heap (\d+)\n/m.exec(running.stdout.slice(from)) as RegExpExecArray)[1]);
  return Number(bytes) / 2 ** 20;
}

/** `VmRSS` is resident memory now, and `VmHWM` its peak. Linux only. */
export const residentMib = (pid: number | undefined, field: 'VmRSS' | 'VmHWM' = 'VmRSS'): number =>
  Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;

export const socketCount = (pid: number | undefined): number =>
  readdirSync(`/proc/${pid}/fd`).filter((fd) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${fd}`).startsWith('socket:');
    } catch {
      return false;
    }
  }).length;
