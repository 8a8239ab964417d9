import { hash, randomUUID } from 'node:crypto';

export const isId = (text: string): boolean => /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(text);

export function runIdOf(automationId: string, keyHash: string): string {
  return hash('sha256', automationId + keyHash).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

export const evaluationIdOf = (key: string = randomUUID()): string => runIdOf('evaluation', key);

export const workflowIdOf = (automationId: string, keyHash: string): string => `run-${automationId}-${keyHash}`;
