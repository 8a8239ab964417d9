interface Facts {
  status?: number;
  code?: string;
  cause?: unknown;
}

/** The gateway refused a call, or did not answer it. The message names the cause. */
export class StagecueError extends Error {
  override readonly name = 'StagecueError';
  /** Undefined if no answer came. */
  readonly status?: number;
  /** An automation route's code, such as `paused`, or the system's, such as `ECONNREFUSED`. */
  readonly code?: string;

  /** `cause` is the answer's body, or the network's error. */
  constructor(message: string, { status, code, cause }: Facts = {}) {
    super(message, { cause });
    this.status = status;
    this.code = code;
  }

  /** The gateway, or something that it needs, is down. A call that got no answer may still have taken effect. */
  get isOutage(): boolean {
    return this.status === undefined || [502, 503, 504].includes(this.status);
  }
}

export const isOutage = (error: unknown): error is StagecueError => error instanceof StagecueError && error.isOutage;
