// The open files that bubblewrap is given, and so those that reach an agent.
import { closeSync, constants, openSync, readdirSync, readFileSync, type Stats } from 'node:fs';

const MAX_COPIED_FILES = 100;
const MAX_COPIED_BYTES = 4 * 2 ** 20;
const CLOSE_ON_EXEC = 0o2000000;

function isPassedOn(fd: number): boolean {
  try {
    const [, flags = ''] = /flags:\s*(\d+)/.exec(readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8')) ?? [];
    return (Number.parseInt(flags, 8) & CLOSE_ON_EXEC) === 0;
  } catch {
    return false;
  }
}

/** What the worker's own parent left open. Node passes it on to every child. */
let inherited: number[] | undefined;

/** A child's descriptors from the number `first` on. */
export class Descriptors {
  private readonly opened: number[] = [];

  constructor(private readonly first: number) {}

  /** Gives the number under which the child finds the file, unless the file is too much to copy. */
  readonly open = (path: string, { size }: Stats): number | undefined => {
    if (size > MAX_COPIED_BYTES || this.opened.length >= MAX_COPIED_FILES) return undefined;
    try {
      return this.first + this.opened.push(openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW)) - 1;
    } catch {
      return undefined;
    }
  };

  /** For `spawn`, after every `open`. What the worker inherited is replaced by /dev/null. */
  stdio(): (number | 'ignore')[] {
    inherited ??= readdirSync('/proc/self/fd').map(Number).filter(isPassedOn);
    const slots: (number | 'ignore')[] = [...this.opened];
    const nothing = openSync('/dev/null', 'r');
    this.opened.push(nothing);
    for (let fd = this.first + slots.length; fd <= Math.max(...inherited); fd++)
      slots.push(inherited.includes(fd) ? nothing : 'ignore');
    return slots;
  }

  close(): void {
    for (const fd of this.opened) closeSync(fd);
  }
}
