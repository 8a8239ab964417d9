import { Readable } from 'node:stream';
import type { RouterContext } from '@koa/router';
import { finishRollout } from '../../activities/episodes/finish.ts';
import { checkTask } from '../../activities/episodes/task-check.ts';
import type { EPISODE_ROUTES } from '../../api/episodes.ts';
import { requireEnv } from '../../envs/index.ts';
import { Refusal } from '../../lib/issues.ts';
import { deleteEpisode, hasEpisode, listEpisodes, readEpisode, readEpisodeLines } from '../../store/envs/episodes.ts';
import { listTasks } from '../../store/envs/tasks.ts';
import { shorten } from '../../triggers/labels.ts';
import type { Handlers } from './router.ts';

/** Postgres refuses a NUL, and no id has one. */
const idIn = ({ params }: RouterContext): string => (params.id as string).replaceAll('\0', '\ufffd');

function unknownEpisode(ctx: RouterContext): never {
  throw new Refusal(`unknown episode '${shorten(idIn(ctx), 100)}'`, { status: 404 });
}

export const episodeHandlers: Handlers<typeof EPISODE_ROUTES> = {
  async listTasks({ gateway, ctx }) {
    const tasks = await listTasks(gateway.db, (await requireEnv(gateway, idIn(ctx))).ref);
    return { tasks: tasks.map(({ name, spec, variants }) => ({ name, prompt: spec.prompt, variants })) };
  },

  checkTask: async ({ gateway, ctx, body }) => checkTask(gateway, await requireEnv(gateway, idIn(ctx)), body.task),

  async finish({ gateway, ctx, body: { answer, timeout_seconds: timeoutSeconds } }) {
    const episode = await finishRollout(gateway, idIn(ctx), { answer, timeoutSeconds });
    const {
      events: _events,
      events_dropped: _dropped,
      prompt: _prompt,
      params: _params,
      answer: _answer,
      ...finished
    } = episode;
    return finished;
  },

  listEpisodes: ({ gateway, query }) => listEpisodes(gateway.db, query),

  getEpisode: async ({ gateway, ctx }) => (await readEpisode(gateway.db, idIn(ctx))) ?? unknownEpisode(ctx),

  async episodeTrajectory({ gateway: { db }, ctx }) {
    if (!(await hasEpisode(db, idIn(ctx)))) unknownEpisode(ctx);
    ctx.set('content-type', 'application/jsonl');
    ctx.body = Readable.from(readEpisodeLines(db, idIn(ctx)), { objectMode: false });
  },

  deleteEpisode: async ({ gateway, ctx }) =>
    (await deleteEpisode(gateway.db, idIn(ctx))) ? { ok: true } : unknownEpisode(ctx),
};
