import type { CallRoute } from './api/call.ts';
import type { Route } from './api/route.ts';
import type { Tool } from './api/tools.ts';
import type { Universes } from './collections/universes.ts';
import type { Deployment, SiteOptions } from './config.ts';
import type { Sessions } from './http/sessions.ts';

/** The parts of one running site. */
export interface Runtime {
  name: string;
  healthPath: string;
  options: SiteOptions;
  deployment: Deployment;
  routes: Route[];
  tools: Tool[];
  universes: Universes;
  sessions: Sessions;
  callRoute: CallRoute;
}

export const declares = ({ routes }: Runtime, path: string): boolean =>
  routes.some((route) => route.path.cardPath === path);
