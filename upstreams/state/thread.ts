import { causeOf } from '../../lib/cause.ts';
import { lookAtFiles } from './files.ts';
import { lookAtJson } from './json.ts';
import { BadData } from './limits.ts';
import { type LookRequest, MidWrite } from './look.ts';
import { lookAtOutput } from './output.ts';
import type { Write } from './records.ts';
import { lookAtSqlite } from './sqlite/index.ts';

const KINDS = { sqlite: lookAtSqlite, files: lookAtFiles, json: lookAtJson, command: lookAtOutput };

export type Task = LookRequest & { kind: keyof typeof KINDS };
export type Outcome = { writes: Write[] } | { cause: string; isMidWrite: boolean; isBadData: boolean };

/** An error would lose its class on the way out of the thread, so it is returned. */
export default function look(task: Task): Outcome {
  try {
    return { writes: KINDS[task.kind](task) };
  } catch (error) {
    const isBadData = [error, (error as Error).cause].some((each) => each instanceof BadData);
    return { cause: causeOf(error), isMidWrite: error instanceof MidWrite, isBadData };
  }
}
