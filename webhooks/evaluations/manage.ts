import type { RouterContext } from '@koa/router';
import { MAX_LIMITS } from '../../api/automations/schema.ts';
import { ApiError } from '../../api/errors.ts';
import { type EVALUATION_ROUTES, type Evaluation, MAX_EVALUATION_ATTEMPTS } from '../../api/evaluations.ts';
import type { Handler } from '../../api/router.ts';
import { Refusal } from '../../lib/issues.ts';
import { lockOperator } from '../../store/automations/accounts.ts';
import { deleteAutomation, lockQueue, saveAutomation } from '../../store/automations/automations.ts';
import {
  cancelEvaluation,
  listEvaluations,
  readAttempts,
  readEvaluation,
  saveEvaluation,
} from '../../store/automations/evaluations.ts';
import { evaluationIdOf } from '../../store/automations/ids.ts';
import { runTopic } from '../../store/automations/topics.ts';
import { transaction } from '../../store/database.ts';
import { idempotencyKey } from '../call.ts';
import type { Parts } from '../context.ts';
import type { Caller } from '../manage.ts';
import { checkNames, withDefaults } from '../settings.ts';
import { groupBy, statisticsOf } from './statistics.ts';

type Routes = typeof EVALUATION_ROUTES;

export function evaluationHandlers(parts: Parts): { [Name in keyof Routes]: Handler<Routes[Name], Caller> } {
  const { db, bus, envs, dispatcher } = parts;

  async function read(id: string): Promise<Evaluation> {
    const evaluation = await readEvaluation(db, id);
    if (!evaluation) throw new ApiError('not-found', 'there is no such evaluation');
    return evaluation;
  }
  const named = (ctx: RouterContext): Promise<Evaluation> => read(ctx.params.id as string);

  return {
    async createEvaluation({ ctx, account, body }) {
      const { agent, env, attempts, concurrency } = body;
      await checkNames(parts, account, { agent, env });
      const tasks = await envs.taskIds(env, body.tasks);
      if (tasks.length * attempts > MAX_EVALUATION_ATTEMPTS) {
        const asked = `${tasks.length} tasks with ${attempts} attempts each`;
        throw new Refusal(`an evaluation has at most ${MAX_EVALUATION_ATTEMPTS} attempts, and this one has ${asked}`);
      }
      const id = evaluationIdOf(idempotencyKey(ctx));
      const limits = { ...MAX_LIMITS, concurrency };
      // With no secret, its webhook takes no call.
      const settings = withDefaults(account.id, { name: id, agent, env, limits, trigger: { type: 'webhook' } });
      await transaction(db, async (tx) => {
        await lockOperator(tx);
        if (await lockQueue(tx, id)) return;
        const queue = await saveAutomation(tx, { ...settings, id, origin: 'evaluation' });
        await saveEvaluation(tx, queue, { ...body, tasks });
      });
      dispatcher.wake(id);
      return { evaluation: await read(id) };
    },
    listEvaluations: ({ query }) => listEvaluations(db, query),
    getEvaluation: async ({ ctx }) => ({ evaluation: await named(ctx) }),
    async evaluationResults({ ctx }) {
      const evaluation = await named(ctx);
      const attempts = await readAttempts(db, evaluation.id);
      const tasks = groupBy(attempts, ({ task }) => task).map(([task, all]) => ({
        task,
        attempts: all.map(({ task: _, findings, ...attempt }) => ({
          ...attempt,
          episodeId: findings && attempt.rolloutId,
        })),
      }));
      return { evaluation, statistics: statisticsOf(attempts), tasks };
    },
    async cancelEvaluation({ ctx }) {
      const { id } = await named(ctx);
      for (const runId of await cancelEvaluation(db, id)) bus.publish(runTopic(runId));
      return { evaluation: await read(id) };
    },
    async deleteEvaluation({ ctx }) {
      const { id } = await named(ctx);
      await transaction(db, (tx) => deleteAutomation(tx, id));
      parts.syncSoon();
    },
  };
}
