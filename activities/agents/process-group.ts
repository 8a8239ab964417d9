/** `pid` leads the group, as a detached child does. */
export function signalGroup(pid: number | undefined, signal: NodeJS.Signals): void {
  try {
    if (pid) process.kill(-pid, signal);
  } catch {
    // Every process of the group has ended.
  }
}
