import { useRef, useState } from 'preact/hooks';
import { refresh } from '../resource.ts';
import { announce } from './notices.tsx';

/** Something that the user asked for. Text that it gives is announced. */
export type Work = () => Promise<unknown>;

/** Runs one piece of work at a time, so that a double click does it once. */
export function useWork(onFailure: (message: string) => void): [isBusy: boolean, start: (work: Work) => void] {
  const [isBusy, setBusy] = useState(false);
  const running = useRef(false);
  async function start(work: Work): Promise<void> {
    if (running.current) return;
    running.current = true;
    setBusy(true);
    try {
      const text = await work();
      if (typeof text === 'string') announce({ text });
    } catch (error) {
      onFailure((error as Error).message);
    }
    running.current = false;
    setBusy(false);
    refresh();
  }
  return [isBusy, start];
}
