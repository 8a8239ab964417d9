import type { Access } from './access.ts';
import type { Addresses } from './addresses.ts';
import type { GatewayServices } from './services.ts';
import type { WorkflowLink } from './workflow-link.ts';

/** Enough to manage envs, which a worker does too when an automation names one. */
export interface Admin extends GatewayServices {
  access: Access;
  addresses: Addresses;
  workflows: WorkflowLink;
}
