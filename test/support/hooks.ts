const cleanups = [];

/** Runs after the last test, newest first. */
export const atExit = (cleanup) => cleanups.push(cleanup);

export async function mochaGlobalTeardown() {
  while (cleanups.length > 0) await cleanups.pop()();
}
