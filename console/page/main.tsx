import { render } from 'preact';
import { App } from './app.tsx';
import { followAddress } from './route.ts';
import { signInFromAddress } from './session.ts';
import { loadSettings } from './ui/links.tsx';

async function arrive(): Promise<void> {
  await signInFromAddress();
  followAddress();
}

addEventListener('hashchange', arrive);
await Promise.all([arrive(), loadSettings()]);
render(<App />, document.body);
