import { Histogram } from 'prom-client';
import { progressTopic } from '../../store/envs/topics.ts';
import { isHeld } from '../../triggers/engine/state.ts';
import type { GatewayServices } from '../context.ts';
import { within } from '../timing.ts';
import type { WorkflowLink } from './workflow-link.ts';

export type Verdict = { ending: 'released' | 'outage' } | { ending: 'timeout'; held: number[] };

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;

interface Waiter {
  seq: number;
  /** The triggers that still hold it. */
  keys: number[];
  release(): void;
}

interface Room {
  waiters: Set<Waiter>;
  /** Makes the room ask again without waiting out its pause. */
  wake(): void;
}

/** Holds calls until their fires have ended. All of an env's waiters share one query. */
export class Barriers {
  private readonly rooms = new Map<string, Room>();
  private readonly services: GatewayServices;
  private readonly workflows: WorkflowLink;
  private readonly holds: Histogram<'ending'>;

  constructor(services: GatewayServices, workflows: WorkflowLink) {
    this.services = services;
    this.workflows = workflows;
    this.holds = new Histogram({
      name: 'stagecue_barrier_seconds',
      help: 'How long barriers held their calls, by how they ended',
      labelNames: ['ending'],
      buckets: [0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 30],
      registers: [services.metrics],
    });
  }

  /** Waits until the workflow has applied entry `seq`, and the given triggers have no fire from it or before it. */
  async wait(ref: string, seq: number, keys: number[], deadline: number): Promise<Verdict> {
    const observe = this.holds.startTimer();
    const verdict = await this.verdict(ref, seq, keys, deadline);
    observe({ ending: verdict.ending });
    return verdict;
  }

  private async verdict(ref: string, seq: number, keys: number[], deadline: number): Promise<Verdict> {
    // A query sent after the signal waits for the task that the signal opened, so one is usually enough.
    const delivered = await within(deadline - Date.now(), this.workflows.delivered(ref, seq));
    if (!delivered) return delivered === false ? { ending: 'outage' } : { ending: 'timeout', held: keys };

    const waiter: Waiter = { seq, keys, release: () => {} };
    const released = new Promise<true>((resolve) => {
      waiter.release = () => resolve(true);
    });
    const open = this.rooms.get(ref);
    const room = open ?? { waiters: new Set(), wake: () => {} };
    room.waiters.add(waiter);
    if (open) open.wake();
    else void this.ask(ref, room);
    const inTime = await within(deadline - Date.now(), released);
    room.waiters.delete(waiter);
    return inTime ? { ending: 'released' } : { ending: 'timeout', held: waiter.keys };
  }

  private async ask(ref: string, room: Room): Promise<void> {
    this.rooms.set(ref, room);
    const unsubscribe = this.services.bus.subscribe(progressTopic(ref), () => room.wake());
    for (let pause = FIRST_PAUSE_MS; room.waiters.size > 0; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      const word = new Promise<void>((resolve) => {
        room.wake = resolve;
      });
      const release = await this.workflows.query(ref).catch(() => undefined);
      for (const waiter of room.waiters) {
        if (!release || release.applied < waiter.seq) continue;
        waiter.keys = waiter.keys.filter((key) => isHeld(release, waiter.seq, key));
        if (waiter.keys.length > 0) continue;
        room.waiters.delete(waiter);
        waiter.release();
      }
      if (room.waiters.size > 0) await within(pause, word);
    }
    unsubscribe();
    this.rooms.delete(ref);
  }
}
