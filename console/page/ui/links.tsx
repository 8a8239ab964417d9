import type { ComponentChildren } from 'preact';
import { type ConsoleSettings, SETTINGS_PATH } from '../../settings.ts';
import { path } from '../api.ts';
import { Icon } from './icon.tsx';

let settings: ConsoleSettings;

export async function loadSettings(): Promise<void> {
  settings = await (await fetch(`.${SETTINGS_PATH}`)).json();
}

export const ExternalLink = ({ to, children }: { to: string; children: ComponentChildren }) => (
  <a class="external" href={to} target="_blank" rel="noreferrer">
    {children}
    <Icon name="external" />
  </a>
);

export function WorkflowLink({ id, runId }: { id: string; runId?: string }) {
  const { temporalUi, namespace } = settings;
  if (!temporalUi) return null;
  const to = temporalUi.replace(/\/+$/, '') + path`/namespaces/${namespace}/workflows/${id}`;
  if (runId) return <ExternalLink to={to + path`/${runId}/timeline`}>In Temporal</ExternalLink>;
  return <ExternalLink to={to}>Workflow in Temporal</ExternalLink>;
}
