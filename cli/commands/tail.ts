import { Command } from 'commander';
import { eventLabel, lineLabel } from '../../api/event-labels.ts';
import type { Stagecue, TimelineEvent, TrajectoryLine } from '../../client/index.ts';
import { envOption, type RemoteOptions, remote, wholeNumber } from '../remote/command.ts';
import { localTime, note, print } from '../remote/terminal.ts';

interface TailOptions extends RemoteOptions {
  env: string;
  last: number;
  calls?: boolean;
  follow: boolean;
}

/** The trajectory's other lines repeat what the firing log says. */
const IS_CALL = /^(http_request|tool_call)/;

const row = (at: string, kind: string, text: string): string => `${localTime(at)}  ${kind.padEnd(13)}  ${text}`;

function eventRow(event: TimelineEvent): string {
  const { ts, kind, trigger_id, timing } = event;
  const took = timing && kind.startsWith('action_') ? ` (${timing.duration_ms} ms)` : '';
  return row(ts, kind, `${trigger_id === null ? '' : `${trigger_id}: `}${eventLabel(event)}${took}`);
}

const lineRow = (line: TrajectoryLine): string => row(line.timestamp_utc, 'call', lineLabel(line));

async function tail(cue: Stagecue, { env, last, calls, follow, json }: TailOptions): Promise<void> {
  let greeting = `Following '${env}' at ${cue.url}. Ctrl-C stops.`;
  for await (const update of cue.env(env).watch({ last, trajectory: calls })) {
    switch (update.type) {
      case 'event':
        print([json ? JSON.stringify(update.event) : eventRow(update.event)]);
        break;
      case 'line':
        if (IS_CALL.test(update.line.event_type)) print([json ? JSON.stringify(update.line) : lineRow(update.line)]);
        break;
      case 'cleared':
        note('The log was emptied by a reset or a clear.');
        break;
      case 'outage':
        if (!follow) throw update.error;
        note(`Waiting for the gateway (${update.error.message}).`);
        break;
      case 'live':
        if (!follow) return;
        note(greeting);
        greeting = 'The gateway is back.';
    }
  }
}

export const tailCommand = (): Command =>
  remote(
    new Command('tail')
      .description("follow an env's firings live")
      .addOption(envOption())
      .option('-n, --last <count>', 'begin with this many past events', wholeNumber, 20)
      .option('--calls', "also show the agent's tool calls and recorded requests")
      .option('--no-follow', 'print the past events, and stop'),
    tail,
  );
