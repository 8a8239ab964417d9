import type { Abilities } from '../../api/card.ts';
import type { Upstream } from '../../api/env-document.ts';
import { copy } from './copy.ts';
import type { Driver } from './driver.ts';
import { plain } from './plain.ts';
import { rolloutParam } from './rollout-param.ts';
import { sdk } from './sdk.ts';

/** The first that matches serves an upstream. So an SDK site gets no `rolloutParam`, which it would misread. */
const DRIVERS: Driver[] = [copy, sdk, rolloutParam, plain];

export const driverFor = (upstream: Upstream, abilities: Abilities | undefined): Driver =>
  DRIVERS.find((driver) => driver.matches(upstream, abilities)) as Driver;
