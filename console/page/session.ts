import { SIGN_IN_PREFIX } from '../settings.ts';
import { sharedValue } from './shared-value.ts';

const KEY = 'stagecue-token';

export const session = sharedValue<{ token: string | null; problem?: string }>({ token: localStorage.getItem(KEY) });

// Signing in or out in one tab does so in the others.
addEventListener('storage', () => session.set({ token: localStorage.getItem(KEY) }));

export function signOut(problem?: string): void {
  localStorage.removeItem(KEY);
  session.set({ token: null, problem });
}

async function problemWith(token: string): Promise<string | undefined> {
  const wrong = 'That is not the control token.';
  if (!/^[\x20-\x7e]+$/.test(token)) return wrong;
  const answer = await fetch('api/envs?limit=1', { headers: { authorization: `Bearer ${token}` } }).catch(() => null);
  if (!answer) return 'Stagecue did not answer. Start it, and sign in again.';
  return answer.status === 401 ? wrong : undefined;
}

/** Takes the token or a whole sign-in link. A wrong one never replaces one that works. */
export async function signIn(given: string): Promise<void> {
  const [, inLink] = given.trim().split(SIGN_IN_PREFIX);
  const token = inLink === undefined ? given.trim() : (new URLSearchParams(`t=${inLink}`).get('t') as string);
  const problem = await problemWith(token);
  if (!problem) localStorage.setItem(KEY, token);
  session.set({ token: localStorage.getItem(KEY), problem });
}

export async function signInFromAddress(): Promise<void> {
  const { hash } = location;
  if (!hash.startsWith(SIGN_IN_PREFIX)) return;
  history.replaceState(null, '', '#/');
  await signIn(hash);
}
