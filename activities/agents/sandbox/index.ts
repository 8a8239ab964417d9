import { AgentError } from '../errors.ts';
import { findBubblewrap } from './bubblewrap.ts';
import type { Sandbox } from './launch.ts';
import { findSeatbelt } from './seatbelt.ts';

const SANDBOXES: Partial<Record<NodeJS.Platform, () => Promise<Sandbox>>> = {
  linux: findBubblewrap,
  darwin: findSeatbelt,
};

const none = (): Promise<Sandbox> =>
  Promise.reject(new Error('This system has no sandbox for command agents. Run the worker on Linux or macOS'));

let found: Promise<Sandbox> | undefined;

/** A failure is not remembered, so installing the sandbox needs no restart. */
export function findSandbox(): Promise<Sandbox> {
  found ??= (SANDBOXES[process.platform] ?? none)().catch(({ message }) => {
    found = undefined;
    throw new AgentError(`${message}, or set "sandbox: false" on an agent that you trust.`, 'refused');
  });
  return found;
}
