// What a listening client is told outside its calls.
import { asAgentsSeeIt } from '../../envs/hidden.ts';
import type { RpcCall } from '../../lib/json-rpc.ts';
import { coalesced } from '../../lib/timing.ts';
import { isExecutorRole } from '../../triggers/config.ts';
import type { Listener } from '../../upstreams/world.ts';
import { EnvCache } from '../cache/cache.ts';
import { greetServers, visibleTools } from './listing.ts';
import type { Visit } from './visit.ts';

const TOOLS_CHANGED = 'notifications/tools/list_changed';

/**
 * Passes on what the env's servers say, until the response closes. The client hears of tools only when those that its
 * role sees have changed, be it by a server, a rule or the clock.
 */
export async function passOnChanges(visit: Visit, client: Listener, end: () => void): Promise<void> {
  const { gateway, served, open, role } = visit;
  const { envs, world } = gateway;
  // It only listens, so a reset has no cause to end it.
  open.outlivesResets = true;
  let announced: string | undefined;
  let stops: (() => void)[] = [];

  const compareTools = coalesced(async () => {
    const env = asAgentsSeeIt(served.env);
    if (env.live.resetting || open.response.closed) return;
    const [before, now] = [announced, JSON.stringify(visibleTools(await world.catalog(env), env, role))];
    announced = now;
    if (before !== undefined && before !== now) client.notify?.({ method: TOOLS_CHANGED });
  });

  function notify(notification: RpcCall): void {
    if (notification.method === TOOLS_CHANGED) setImmediate(compareTools);
    else if (notification.method.startsWith('notifications/')) client.notify?.(notification);
  }

  function stopListening(): void {
    for (const stop of stops.splice(0)) stop();
  }

  // After a reset or an edit, the env has other sessions or other servers.
  function followEnv(): Promise<void> {
    const { env } = served;
    const ask = isExecutorRole(env.live.config, role) ? undefined : client.ask;
    stopListening();
    greetServers(visit);
    stops = world.links(asAgentsSeeIt(env)).map(([, link]) => link.listen({ notify, ask }));
    return compareTools();
  }

  if (open.response.closed) return;
  const { ref } = served.env;
  envs.changes.on(ref, followEnv).on(EnvCache.STOPPING, end);
  open.response.once('close', () => {
    envs.changes.off(ref, followEnv).off(EnvCache.STOPPING, end);
    stopListening();
  });
  await followEnv();
}
