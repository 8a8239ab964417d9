/** Of an answer, unpacked. What is made of it may be twice as long. */
export const MAX_REWRITTEN_BYTES = 8 * 1024 * 1024;

/** Why a rewrite could not be applied. The message goes to the log, so it holds nothing of a request or an answer. */
export class NotApplicable extends Error {}

export function requireFit(length: number): void {
  if (length > 2 * MAX_REWRITTEN_BYTES)
    throw new NotApplicable(`it would grow past ${2 * MAX_REWRITTEN_BYTES} characters`);
}
