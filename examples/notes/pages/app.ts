import type { Note } from '../records.ts';

const element = (selector: string, root: ParentNode = document): HTMLElement =>
  root.querySelector(selector) as HTMLElement;

async function call(method: string, path: string, body?: FormData): Promise<Response> {
  const response = await fetch(path, { method, body });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/** Makes a change, then shows what the site now holds, or why it refused. */
async function act(change?: () => Promise<unknown>): Promise<void> {
  try {
    await change?.();
    await show();
    element('#problem').textContent = '';
  } catch (error) {
    element('#problem').textContent = (error as Error).message;
  }
}

function noteItem({ id, text, at }: Note): Node {
  const item = document.importNode((element('template') as HTMLTemplateElement).content, true);
  element('p', item).textContent = text;
  element('time', item).textContent = new Date(at).toLocaleDateString('en-GB', { dateStyle: 'medium' });
  element('button', item).onclick = () => act(() => call('DELETE', `api/notes/${id}`));
  return item;
}

async function show(): Promise<void> {
  const { user, signed_in } = await (await call('GET', 'api/session')).json();
  const notes: Note[] = signed_in ? (await (await call('GET', 'api/notes')).json()).notes : [];
  element('#account strong').textContent = user;
  element('#account').hidden = !signed_in;
  element('#add').hidden = !signed_in;
  element('#sign-in').hidden = signed_in;
  element('ul').replaceChildren(...notes.map(noteItem));
}

for (const [selector, path] of Object.entries({ '#sign-in': 'api/sign-in', '#add': 'api/notes' })) {
  const form = element(selector) as HTMLFormElement;
  form.onsubmit = (event) => {
    event.preventDefault();
    act(() => call('POST', path, new FormData(form)).then(() => form.reset()));
  };
}
element('#account button').onclick = () => act(() => call('DELETE', 'api/session'));
act();
