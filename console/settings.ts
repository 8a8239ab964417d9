// What the server and the page agree on.

export interface ConsoleSettings {
  /** The Temporal UI as a browser reaches it. Without it, the page has no links to workflows. */
  temporalUi?: string;
  namespace: string;
}

export const SETTINGS_PATH = '/settings.json';
export const SIGN_IN_PREFIX = '#token=';
