import type { SiteProxy } from '../../lib/proxy.ts';
import type { GatewayContext } from '../context.ts';
import { admit } from './stages/admit.ts';
import { afterCall } from './stages/after-call.ts';
import { beforeCall } from './stages/before-call.ts';
import { cutWhenClosed } from './stages/close.ts';
import { forward } from './stages/forward.ts';
import { hold } from './stages/hold.ts';
import { recordAnswer, recordRequest } from './stages/record.ts';
import { relay } from './stages/relay.ts';
import { rewrite } from './stages/rewrite.ts';
import type { Stage } from './visit.ts';

/** A request to /website/, /svc/ or a site's own host name passes through these, in this order. */
export const siteStages = (gateway: GatewayContext, proxy: SiteProxy): Stage[] => [
  admit(gateway),
  cutWhenClosed(gateway),
  recordRequest,
  beforeCall,
  forward(gateway, proxy),
  recordAnswer,
  afterCall(gateway),
  hold,
  rewrite(gateway),
  relay(gateway),
];
