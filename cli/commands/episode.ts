import { once } from 'node:events';
import { Command, Option } from 'commander';
import type { EpisodeFilter } from '../../api/episodes.ts';
import type { Episode, Stagecue, TrajectoryLine } from '../../client/index.ts';
import { type RemoteOptions, remote, wholeNumber } from '../remote/command.ts';
import { harEntries } from '../remote/har.ts';
import { gradeLines } from '../remote/reports.ts';
import { fields, harmless, localTime, quoted, show, showTable } from '../remote/terminal.ts';

type Options = RemoteOptions & EpisodeFilter;

const filterOf = ({ env, task, outcome, label }: Options): EpisodeFilter => ({ env, task, outcome, label });

async function list(cue: Stagecue, options: Options): Promise<void> {
  const { episodes } = await cue.call('listEpisodes', { query: { ...filterOf(options), limit: options.limit } });
  showTable(options, episodes, 'No episodes. Finishing a rollout makes one.', {
    id: (row) => row.id,
    env: (row) => row.env,
    task: (row) => row.task,
    outcome: (row) => row.outcome,
    ended: (row) => `${localTime(row.ended_at)} by ${row.ended_by}`,
  });
}

async function showOne(cue: Stagecue, options: RemoteOptions, id: string): Promise<void> {
  const episode = await cue.call('getEpisode', { id });
  const { env, task, labels, prompt, answer, ended_at, ended_by } = episode;
  const labelled = Object.entries(labels).map((pair) => pair.join('='));
  show(options, episode, () => [
    ...fields({ episode: id, env, task, labels: labelled.join(' '), ended: `${localTime(ended_at)} by ${ended_by}` }),
    ...(prompt ? ['', 'Prompt:', ...quoted(prompt)] : []),
    ...(answer ? ['', 'Answer:', ...quoted(answer)] : []),
    '',
    ...gradeLines(episode),
  ]);
}

async function* idsOf(cue: Stagecue, options: Options): AsyncGenerator<string> {
  for await (const { id } of cue.episodes(filterOf(options))) yield id;
}

type Whole = Episode & { trajectory: TrajectoryLine[] };

async function* wholeEpisodes(cue: Stagecue, options: Options, ids: string[]): AsyncGenerator<Whole> {
  for await (const id of ids.length > 0 ? ids : idsOf(cue, options)) {
    const [episode, lines] = await Promise.all([cue.call('getEpisode', { id }), cue.call('episodeTrajectory', { id })]);
    yield { ...episode, trajectory: lines.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : [])) };
  }
}

const json = (value: unknown): string => harmless(JSON.stringify(value));

async function* asJsonLines(episodes: AsyncIterable<Whole>): AsyncGenerator<string> {
  for await (const episode of episodes) yield `${json(episode)}\n`;
}

/** Written as it comes, so that an export of any size fits in memory. Each episode is a page. */
async function* asHar(episodes: AsyncIterable<Whole>): AsyncGenerator<string> {
  const pages = [];
  let comma = '';
  yield '{"log":{"version":"1.2","creator":{"name":"stagecue","version":"1"},"entries":[';
  for await (const { id, task, ended_at, trajectory } of episodes) {
    const startedDateTime = new Date(trajectory[0]?.timestamp_utc ?? ended_at).toISOString();
    pages.push({ id, title: task ?? id, startedDateTime, pageTimings: {} });
    for (const entry of harEntries(id, trajectory)) {
      yield `${comma}\n${json(entry)}`;
      comma = ',';
    }
  }
  yield `],"pages":${json(pages)}}}\n`;
}

async function exportAll(cue: Stagecue, options: Options & { format: string }, ids: string[]): Promise<void> {
  for await (const text of (options.format === 'har' ? asHar : asJsonLines)(wholeEpisodes(cue, options, ids)))
    if (!process.stdout.write(text)) await once(process.stdout, 'drain');
}

export function episodeCommand(): Command {
  const group = new Command('episode').description('look back at runs that have ended');
  const filtered = (name: string, description: string): Command =>
    group
      .command(name)
      .description(description)
      .option('-e, --env <id>', 'only those of this env')
      .option('--task <task>', 'only those of this task')
      .option('--outcome <outcome>', 'only those with this outcome: pass, fail or invalid')
      .option('--label <name=value>', 'only those with this label');
  remote(
    filtered('list', 'list episodes, newest first').option('--limit <n>', 'how many (default: 50)', wholeNumber),
    list,
  );
  remote(group.command('show').description('show an episode with its checks').argument('<id>'), showOne);
  remote(
    filtered('export', 'write episodes with their trajectories, as JSON Lines, or their requests as HAR')
      .argument('[id...]')
      .addOption(new Option('--format <format>').choices(['jsonl', 'har']).default('jsonl')),
    exportAll,
  );
  return group;
}
