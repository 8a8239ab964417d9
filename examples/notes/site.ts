import { createSite, type Id, NotFound, Unauthorized, z } from 'stagecue/site';
import { collections } from './records.ts';

const { api, listen } = createSite({
  name: 'notes',
  domains: ['notes.test'],
  static: new URL('pages', import.meta.url),
  data: new URL('seed.json', import.meta.url),
  clockPatch: true,
  collections,
  ready: { 'has users': ({ store }) => store('users').all().length > 0 },
});

function signedIn(user: Id | null): string {
  if (user === null) throw new Unauthorized('Sign in first.');
  return String(user);
}

const text = z.string().trim().min(1, 'A note cannot be blank.');

api.post('/api/sign-in', { name: 'sign_in', body: { user: z.string() } }, ({ body, store, signIn }) => {
  if (!store('users').get(body.user)) throw new Unauthorized('There is no such user.');
  signIn(body.user);
  return { user: body.user };
});

api.get('/api/notes', { name: 'list_notes', description: "The user's notes.", tool: true }, ({ store, user }) => ({
  notes: store('notes').find({ owner: signedIn(user) }),
}));

api.post(
  '/api/notes',
  { name: 'add_note', description: 'Adds a note.', status: 201, body: { text }, tool: true },
  ({ body, store, user, now }) => store('notes').insert({ ...body, owner: signedIn(user), at: now().toISOString() }),
);

api.patch('/api/notes/{id:int}', { name: 'edit_note', body: { text } }, ({ params, body, store, user }) => {
  if (store('notes').get(params.id)?.owner !== signedIn(user)) throw new NotFound('There is no such note.');
  return store('notes').update(params.id, body);
});

api.delete('/api/notes/{id:int}', { name: 'delete_note', status: 204 }, ({ params, store, user }) => {
  if (store('notes').get(params.id)?.owner !== signedIn(user)) throw new NotFound('There is no such note.');
  store('notes').delete(params.id);
});

api.get('/api/admin/notes', { name: 'all_notes', roles: ['admin'] }, ({ store }) => ({ notes: store('notes').all() }));

console.log(`Notes is at ${(await listen()).url}`);
