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

/** The button is off until its change has been made, so that the change is made once. */
async function press(button: HTMLElement, change: () => Promise<unknown>): Promise<void> {
  button.toggleAttribute('disabled', true);
  await act(change);
  button.toggleAttribute('disabled', false);
}

function sendOnSubmit(form: HTMLFormElement, method: string, path: string): void {
  form.onsubmit = (event) => {
    event.preventDefault();
    press(element('[type=submit]', form), () => call(method, path, new FormData(form)).then(() => form.reset()));
  };
}

const copyOf = (template: string): HTMLElement =>
  document.importNode((element(template) as HTMLTemplateElement).content.firstElementChild as HTMLElement, true);

function edit(item: HTMLElement, note: Note): void {
  const form = copyOf('#editor') as HTMLFormElement;
  sendOnSubmit(form, 'PATCH', `api/notes/${note.id}`);
  element('input', form).setAttribute('value', note.text);
  element('[type=button]', form).onclick = () => item.replaceWith(noteItem(note));
  item.replaceChildren(form);
  element('input', form).focus();
}

function noteItem(note: Note): Node {
  const item = copyOf('#note');
  element('p', item).textContent = note.text;
  element('time', item).textContent = new Date(note.at).toLocaleDateString('en-GB', { dateStyle: 'medium' });
  element('.edit', item).onclick = () => edit(item, note);
  element('.delete', item).onclick = () =>
    press(element('.delete', item), () => call('DELETE', `api/notes/${note.id}`));
  return item;
}

async function show(): Promise<void> {
  const { user, signed_in } = await (await call('GET', 'api/session')).json();
  const notes: Note[] = signed_in ? (await (await call('GET', 'api/notes')).json()).notes : [];
  // A draft is its writer's alone.
  if (!signed_in || element('#account strong').textContent !== user) (element('#add') as HTMLFormElement).reset();
  element('#account strong').textContent = user;
  element('#account').hidden = !signed_in;
  element('#add').hidden = !signed_in;
  element('#sign-in').hidden = signed_in;
  element('ul').replaceChildren(...notes.map(noteItem));
}

// By the second click of a double click, another note's button may have moved under the pointer.
document.addEventListener(
  'click',
  (event) => {
    if (event.detail < 2 || !(event.target instanceof HTMLButtonElement)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
sendOnSubmit(element('#sign-in') as HTMLFormElement, 'POST', 'api/sign-in');
sendOnSubmit(element('#add') as HTMLFormElement, 'POST', 'api/notes');
element('#account button').onclick = () => act(() => call('DELETE', 'api/session'));
act();
