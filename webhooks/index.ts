export { type Agents, agentsSchema } from '../triggers/automations/agents.ts';
export { automationsSchema, type ConfiguredAutomations } from '../triggers/automations/schema.ts';
export { automationRoutes } from './routes.ts';
