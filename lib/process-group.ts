/** `pid` leads the group, as a detached child does. False if there is no such group. */
export function signalGroup(pid: number | undefined, signal: NodeJS.Signals): boolean {
  try {
    return pid ? process.kill(-pid, signal) : false;
  } catch {
    return false;
  }
}
