import type { Action, ActionOf } from '../../../triggers/schema/actions.ts';
import { prepareHttp } from './http.ts';
import type { Prepared, StepContext } from './kind.ts';
import { prepareNl } from './nl.ts';
import { prepareNotify } from './notify.ts';
import { preparePermission } from './permission.ts';
import { prepareTool } from './tool.ts';

type Prepare<Given> = (action: Given, context: StepContext) => Prepared;

const KINDS: { [Type in Action['type']]: Prepare<ActionOf<Type>> } = {
  tool: prepareTool,
  http: prepareHttp,
  permission: preparePermission,
  nl: prepareNl,
  notify: prepareNotify,
};

/** Throws if a template cannot be filled in. */
export const prepare: Prepare<Action> = (action, context) => (KINDS[action.type] as Prepare<Action>)(action, context);
