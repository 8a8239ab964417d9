export type Undo = () => void;

/** Sets the fields, and gives the function that sets them back. */
export function assign<T extends object>(target: T, fields: Partial<T>): Undo {
  const earlier = Object.fromEntries(Object.keys(fields).map((key) => [key, target[key as keyof T]]));
  Object.assign(target, fields);
  return () => Object.assign(target, earlier);
}
