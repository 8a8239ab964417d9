// What is wrong with the installation as a whole. It shows on every page.
import type { EnvStatus } from '../../api/shapes.ts';
import { CONFIG_ENV, path, type ResultOf } from './api.ts';
import { useGet, useResource } from './resource.ts';
import { sharedValue } from './shared-value.ts';
import { Failure } from './ui/states.tsx';

const EVERY_MS = 3000;

/** In words, while triggers cannot fire. */
export const outage = sharedValue<string | undefined>(undefined);

function outageIn({ postgres, temporal, workers }: ResultOf<'health'>): string | undefined {
  if (!postgres) return 'Postgres is not answering.';
  if (!temporal) return 'Temporal is not answering.';
  return workers ? undefined : 'No worker is running.';
}

async function checkHealth(): Promise<void> {
  // Its answer is wanted whatever the status. If there is none, the open view says so.
  const health = await fetch('healthz', { signal: AbortSignal.timeout(10_000) })
    .then((response) => response.json())
    .catch(() => undefined);
  outage.set(health?.postgres === undefined ? undefined : outageIn(health));
}

export function Health() {
  useResource(checkHealth, [], EVERY_MS);
  const what = outage.use();
  const refusal = useGet<EnvStatus>(path`/api/envs/${CONFIG_ENV}/status`, EVERY_MS).data?.refused_edit;
  return (
    <>
      {what && <Failure message={`${what} No trigger fires and no run starts until that ends.`} />}
      {refusal && <Failure message={`The config file was refused, and the last good one keeps running. ${refusal}`} />}
    </>
  );
}
