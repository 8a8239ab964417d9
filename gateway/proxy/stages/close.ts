import { CUT_AFTER_MS } from '../../../envs/reset.ts';
import { isExecutorRole } from '../../../triggers/config.ts';
import type { GatewayContext } from '../../context.ts';
import type { Stage } from '../visit.ts';

/**
 * When a rollout is closed, cuts off what its agent has left open: a WebSocket, which could still write, and a read
 * that no trigger waits for, which could hold up the settle until the episode was invalid.
 */
export const cutWhenClosed =
  ({ envs }: GatewayContext): Stage =>
  ({ state: { visit } }, next) => {
    const { env, request, response, open, call, isAgents, watched } = visit;
    if (!env.setup.rollout || !isAgents || response.destroyed) return next();
    const isSocket = request.headers.upgrade !== undefined;
    if ((!isSocket && (open.isWrite || watched)) || isExecutorRole(env.live.config, call.role)) return next();
    let timer: NodeJS.Timeout | undefined;
    const look = (): void => {
      if (!envs.ready(env.id)?.env.live.endedBy) return;
      if (isSocket) open.cut();
      else timer ??= setTimeout(() => open.cut(), CUT_AFTER_MS);
    };
    envs.changes.on(env.ref, look);
    response.once('close', () => {
      envs.changes.off(env.ref, look);
      clearTimeout(timer);
    });
    look();
    return next();
  };
