import { StringDecoder } from 'node:string_decoder';
import type { AGENT_DEFAULTS, AgentConfig } from '../../api/automations/agents.ts';
import type { AgentFile } from '../../store/automations/files.ts';

export type Agent = AgentConfig & Record<keyof typeof AGENT_DEFAULTS, number>;

export interface AgentResult {
  text: string;
  files?: AgentFile[];
  truncated: boolean;
  /** Set if the agent says that it failed. */
  failure?: string;
  /** The failure is that it turned the task down. */
  refused?: boolean;
}

/** The reason of a call's signal. At `shutdown`, work that another worker can follow is left running. */
export type StopReason = 'cancelled' | 'timeout' | 'shutdown';

export interface AgentCall {
  runId: string;
  automationId: string;
  signal: AbortSignal;
  /** Keeps the id under which the agent knows the task, for whoever resumes. */
  remember(taskId: string): Promise<void>;
}

/** Calls fail with an `AgentError`, or with anything once the signal has aborted. */
export interface AgentLink {
  /** Fails if this worker could not start the agent, before anything is prepared for it. */
  check?(): Promise<void>;
  start(task: string, call: AgentCall): Promise<AgentResult>;
  /** Picks up a task that an earlier attempt may have started. It never starts one. */
  resume?(taskId: string | null, call: AgentCall): Promise<AgentResult>;
}

export interface BoundedOutput {
  /** False once there is more than the bound. */
  add(chunk: Buffer): boolean;
  read(): AgentResult;
}

/** Keeps the first `maxBytes`, cut at a whole character. */
export function boundedOutput(maxBytes: number): BoundedOutput {
  const decoder = new StringDecoder();
  let text = '';
  let bytesLeft = maxBytes;
  return {
    add(chunk) {
      if (bytesLeft > 0) text += decoder.write(chunk.subarray(0, bytesLeft));
      bytesLeft -= chunk.length;
      return bytesLeft >= 0;
    },
    read: () => (bytesLeft < 0 ? { text, truncated: true } : { text: text + decoder.end(), truncated: false }),
  };
}
