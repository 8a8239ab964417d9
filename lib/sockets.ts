import type { Duplex } from 'node:stream';

/** Passes bytes both ways. Either side may finish sending first. */
export function join(one: Duplex, other: Duplex): void {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ] as const) {
    from.allowHalfOpen = true;
    from.pipe(to);
    if (from.destroyed) to.destroy();
    from.once('close', () => (from.readableEnded ? to.end(() => to.destroy()) : to.destroy()));
  }
}
