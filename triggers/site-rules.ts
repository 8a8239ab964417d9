// What a trigger's calls to sites must satisfy, beyond their shape.
import { selectorFault } from '../lib/html.ts';
import { type Path, suggestion } from '../lib/issues.ts';
import { pythonRepr } from '../lib/python.ts';
import type { Action } from './schema/actions.ts';
import type { Check } from './schema/checks.ts';
import { DEFAULT_ROLE, formPageOf, type SiteRequest } from './schema/fields.ts';
import type { Trigger } from './schema/trigger.ts';
import { callPatternOf } from './schema/when.ts';

export interface SiteFacts {
  identities?: Record<string, unknown>;
  hidden?: boolean;
  /** Whether it reads `as` as a role, as a site with a card does. Absent while that is not known. */
  takesRoles?: boolean;
}

export interface Finding {
  path: Path;
  message: string;
  isWarning?: boolean;
}

type Sites = Record<string, SiteFacts | undefined>;

/** Why a call in this role would be made as nobody, if it would. `default` asks for just that. */
export function unknownIdentity(app: string, { identities = {} }: SiteFacts, as = DEFAULT_ROLE): string | undefined {
  const known = Object.keys(identities);
  if (known.length === 0 || as === DEFAULT_ROLE || known.includes(as)) return undefined;
  return `names unknown identity ${pythonRepr(as)} (${app} has ${pythonRepr(known.toSorted())})${suggestion(as, known)}`;
}

function aboutSelector(selector: string | undefined, path: Path): Finding[] {
  if (selector?.includes('${')) return [{ path, message: 'is not templated' }];
  const fault = selector && selectorFault(selector);
  return fault ? [{ path, message: `is not a CSS selector: ${fault}` }] : [];
}

function aboutRequest(request: SiteRequest & { as?: string }, sites: Sites, path: Path, inherited?: string): Finding[] {
  const { app, as = inherited } = request;
  const site = sites[app] ?? {};
  const found = aboutSelector(formPageOf(request)?.select, [...path, 'form_from', 'select']);
  const unknown = unknownIdentity(app, site, as);
  const isMeantAsRole = site.takesRoles && !suggestion(as ?? '', Object.keys(site.identities ?? {}));
  if (!unknown || isMeantAsRole) return found;
  const message = request.as ? unknown : `is taken from its action, and ${unknown}`;
  return [...found, { path: [...path, 'as'], message, isWarning: site.takesRoles !== false }];
}

const aboutCheck = (check: Check | undefined, sites: Sites, path: Path, role?: string): Finding[] =>
  (check?.steps ?? []).flatMap(({ http, select }, index) => [
    ...(http ? aboutRequest(http, sites, [...path, 'steps', index, 'http'], role) : []),
    ...aboutSelector(typeof select === 'object' ? select.css : select, [...path, 'steps', index, 'select']),
  ]);

function aboutAction(action: Action, sites: Sites, path: Path): Finding[] {
  const role = action.type === 'tool' || action.type === 'http' ? action.as : undefined;
  return [
    ...(action.type === 'http' ? aboutRequest(action, sites, path) : []),
    ...aboutCheck(action.if, sites, [...path, 'if'], role),
    ...aboutCheck(action.type === 'notify' ? undefined : action.verify, sites, [...path, 'verify'], role),
  ];
}

export function findingsAboutSites({ when, actions }: Trigger, sites: Sites = {}): Finding[] {
  const app = callPatternOf(when)?.app;
  const path = when.type === 'time' ? ['when', 'unless', 'app'] : ['when', 'app'];
  const message = `names ${pythonRepr(app)}, which is hidden, so no request to it could ever match`;
  return [
    ...(app !== undefined && sites[app]?.hidden ? [{ path, message }] : []),
    ...(when.type === 'state' ? aboutCheck(when.check, sites, ['when', 'check']) : []),
    ...actions.flatMap((action, index) => aboutAction(action, sites, ['actions', index])),
  ];
}
