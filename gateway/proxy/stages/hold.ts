import type { Stage } from '../visit.ts';

/** Keeps the answer back until what the call left is stored, and its barriers have released. */
export const hold: Stage = ({ state: { visit } }, next) => {
  const { stored, detected, watched, whenWritten } = visit;
  // The next write waits for this one's state check, and not for its barriers.
  if (!whenWritten) watched?.watch.end();
  return stored || detected ? Promise.all([stored, watched?.watch.hold(detected)]).then(next) : next();
};
