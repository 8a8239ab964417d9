import type { TimelineEvent, TrajectoryLine } from './shapes.ts';

export const eventTime = (event: TimelineEvent): number => Date.parse(event.ts);
export const lineTime = (line: TrajectoryLine): number => Date.parse(line.timestamp_utc);
