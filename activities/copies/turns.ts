import { causeOf } from '../../lib/cause.ts';
import type { Trouble } from '../../triggers/problems.ts';
import type { SiteState } from '../../upstreams/drivers/driver.ts';
import type { WatchedState } from '../../upstreams/state/index.ts';

export type Actor = 'agent' | 'world';

export interface Write {
  actor: Actor;
  /** Whether its sender is the one who keeps it from ending. */
  isStalled(): boolean;
}

/** How long a write waits for the other side's. */
export const TURN_WAIT_MS = 5000;

/**
 * An app cannot say who changed what. So the agent and the world take turns to write, and the state is read between
 * turns. Each side's own writes still run at once. The turn is the agent's whenever the world has no use for it.
 */
export class Turns {
  private actor: Actor = 'agent';
  private readonly writing = new Set<Write>();
  private readonly waiting = new Map<Write, () => void>();
  private isChanging = false;
  private looks: Promise<unknown> = Promise.resolve();
  private readonly troubles = new Map<string, Trouble>();
  private readonly state: WatchedState;

  constructor(state: WatchedState) {
    this.state = state;
  }

  /** Runs `send` in its actor's turn. */
  async take(write: Write, send: () => Promise<void>): Promise<void> {
    if (write.actor === this.actor && !this.isChanging && this.waiting.size === 0) this.writing.add(write);
    else await this.wait(write);
    try {
      await send();
    } finally {
      this.writing.delete(write);
      this.passOn();
    }
  }

  report(): Promise<SiteState> {
    return this.inOrder(async () => {
      await this.state.attribute(this.actor);
      return { ...(await this.state.report()), troubles: [...this.troubles.values()] };
    });
  }

  private async wait(write: Write): Promise<void> {
    const timer = setInterval(() => this.overtake(write), TURN_WAIT_MS);
    await new Promise<void>((admit) => {
      this.waiting.set(write, admit);
      this.passOn();
    });
    clearInterval(timer);
  }

  private admit(write: Write): void {
    this.writing.add(write);
    this.waiting.get(write)?.();
    this.waiting.delete(write);
  }

  /** A write that never ends must not stop the other side for good. */
  private overtake(write: Write): void {
    const others = [...this.writing].filter(({ actor }) => actor !== write.actor);
    // It waits for the state to be read, which has a limit of its own, or behind a write that will overtake.
    if (others.length === 0) return;
    const isAgents = others.some((other) => other.actor === 'agent' && other.isStalled());
    this.mixed(`a write was still under way after ${TURN_WAIT_MS / 1000} s`, isAgents ? 'agent' : 'scenario');
    this.admit(write);
  }

  private passOn(): void {
    if (this.isChanging || this.writing.size > 0) return;
    const next = this.waiting.keys().next().value?.actor ?? 'agent';
    const admitNext = (): void => {
      for (const write of this.waiting.keys()) if (write.actor === next) this.admit(write);
    };
    if (next === this.actor) {
      admitNext();
      return;
    }
    this.isChanging = true;
    void this.inOrder(async () => {
      await this.state
        .attribute(this.actor)
        .catch((error) => this.mixed(`the state could not be read between them (${causeOf(error)})`, 'scenario'));
      this.actor = next;
      this.isChanging = false;
      admitNext();
      this.passOn();
    });
  }

  private mixed(why: string, cause: NonNullable<Trouble['cause']>): void {
    const detail = `the agent's changes cannot be told from the world's, since ${why}`;
    this.troubles.set(cause, { kind: 'changes_mixed', cause, detail });
  }

  private inOrder<T>(look: () => Promise<T>): Promise<T> {
    const done = this.looks.then(look);
    this.looks = done.catch(() => {});
    return done;
  }
}
