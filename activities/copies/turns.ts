import { setTimeout as sleep } from 'node:timers/promises';
import { causeOf } from '../../lib/cause.ts';
import type { Trouble } from '../../triggers/problems.ts';
import type { SiteState } from '../../upstreams/drivers/driver.ts';
import type { WatchedState } from '../../upstreams/state/index.ts';
import { BadData } from '../../upstreams/state/limits.ts';

export type Actor = 'agent' | 'world';

export interface Write {
  actor: Actor;
  /** It takes a turn only in case it changes something, as the world's GETs do. */
  isRead: boolean;
  /** Whether its sender is the one who keeps it from ending. */
  isStalled(): boolean;
  wasRefused(): boolean;
}

/** How long a write waits for the other side's. */
const TURN_WAIT_MS = 5000;
/** Apps that keep their data in files often answer first and save after, as json-server does. */
export const LATE_SAVE_MS = 100;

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
  private hasAgentWritten = false;
  private hasAppTakenWrite = false;
  /** Whose doing it is that the state cannot be read, for as long as it cannot. */
  private spoiledBy: 'agent' | 'scenario' | undefined;
  private saved: Promise<unknown> = Promise.resolve();
  private readonly state: WatchedState;
  private readonly saveMs: number;

  /** A write keeps its turn for `saveMs` after its answer. */
  constructor(state: WatchedState, saveMs: number) {
    this.state = state;
    this.saveMs = saveMs;
  }

  /** Runs `send` in its actor's turn. */
  async take(write: Write, send: () => Promise<void>): Promise<void> {
    if (write.actor === this.actor && !this.isChanging && this.waiting.size === 0) this.writing.add(write);
    else await this.wait(write);
    this.hasAgentWritten ||= write.actor === 'agent';
    try {
      await send();
      this.hasAppTakenWrite ||= !write.isRead && !write.wasRefused();
      if (this.saveMs > 0 && !write.isRead) {
        this.saved = sleep(this.saveMs);
        await this.saved;
      }
    } finally {
      this.writing.delete(write);
      this.passOn();
    }
  }

  async report(): Promise<SiteState> {
    await this.saved;
    return this.inOrder(async () => {
      try {
        await this.look();
        return { ...(await this.state.report()), troubles: [...this.troubles.values(), ...this.missing()] };
      } catch (error) {
        if (this.spoiledBy !== 'agent') throw error;
        const detail = `the agent's writes left its state unreadable: ${causeOf(error)}`;
        return {
          state_diff: null,
          troubles: [...this.troubles.values(), { kind: 'site_unreachable', cause: 'agent', detail }],
        };
      }
    });
  }

  /** Only after a write, since an app may make its file with the first, and an idle agent must still fail. */
  private missing(): Trouble[] {
    const path = this.state.missingPath();
    if (!path || !this.hasAppTakenWrite) return [];
    const fix = 'correct the path, or put an empty one in the folder';
    const detail = `it took a write, and its state, ${path}, is not in its copy's folder; ${fix}`;
    return [{ kind: 'site_unreachable', cause: 'scenario', detail }];
  }

  private async look(): Promise<void> {
    try {
      await this.state.attribute(this.actor);
      this.spoiledBy = undefined;
    } catch (error) {
      const isAgents = this.actor === 'agent' && this.hasAgentWritten && error instanceof BadData;
      this.spoiledBy ??= isAgents ? 'agent' : 'scenario';
      throw error;
    }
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
      await this.look().catch((error) =>
        this.mixed(`the state could not be read between them (${causeOf(error)})`, this.spoiledBy ?? 'scenario'),
      );
      this.hasAgentWritten = false;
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
