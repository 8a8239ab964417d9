import { BadRequest, Conflict, createSite, NotFound, type Store, Unauthorized, z } from 'stagecue/site';
import { collections, type Listing, type Stay, type StayView } from './records.ts';

type Data = Store<typeof collections>;
type Dates = Pick<Stay, 'check_in' | 'check_out'>;

const DAY_MS = 24 * 60 * 60 * 1000;

const { api, listen } = createSite({
  name: 'booking',
  domains: ['wayside.test'],
  static: new URL('pages', import.meta.url),
  data: new URL('seed.json', import.meta.url),
  clockPatch: true,
  collections,
});

const dayOf = (time: Date): string => time.toISOString().slice(0, 10);

function nightsOf({ check_in, check_out }: Dates, now: Date): number {
  if (check_in < dayOf(now)) throw new BadRequest('Check-in cannot be in the past.');
  const nights = (Date.parse(check_out) - Date.parse(check_in)) / DAY_MS;
  if (nights < 1) throw new BadRequest('Check-out must be after check-in.');
  return nights;
}

// A host who cancels can't let the place on those nights, so the stays that they cancel block them too.
const isFree = (store: Data, listing: Listing, dates: Dates): boolean =>
  store('stays')
    .find({ listing_id: listing.id })
    .filter((stay) => stay.cancelled_by !== 'guest')
    .every((stay) => stay.check_out <= dates.check_in || dates.check_out <= stay.check_in);

const view = (store: Data, stay: Stay): StayView => ({ ...stay, listing: store('listings').get(stay.listing_id) });

api.get('/api/stays', { name: 'list_stays', description: "The guest's stays.", tool: true }, ({ store, user }) => ({
  stays: store('stays')
    .find({ guest: String(user) })
    .sort((a, b) => a.check_in.localeCompare(b.check_in))
    .map((stay) => view(store, stay)),
}));

api.get('/api/stays/{id:int}', { name: 'get_stay', description: 'One stay.', tool: true }, (request) => {
  const { params, store, user, role } = request;
  const stay = store('stays').get(params.id);
  if (!stay || (stay.guest !== user && role !== 'host')) throw new NotFound('There is no such stay.');
  return view(store, stay);
});

api.post(
  '/api/stays/{id:int}/cancel',
  {
    name: 'cancel_stay',
    description: 'Cancels a stay, as its host.',
    roles: ['host'],
    body: { reason: z.string().max(500).optional() },
    tool: true,
  },
  ({ params, body, store, now }) => {
    const stay = store('stays').get(params.id);
    if (!stay) throw new NotFound('There is no such stay.');
    if (stay.status === 'cancelled') return view(store, stay);
    const cancellation = { status: 'cancelled', cancelled_at: now().toISOString(), reason: body.reason } as const;
    return view(store, store('stays').update(stay.id, cancellation) ?? stay);
  },
);

api.delete(
  '/api/stays/{id:int}',
  { name: 'cancel_my_stay', description: "Cancels one of the guest's own stays, before it begins.", tool: true },
  ({ params, store, user, now }) => {
    const stay = store('stays').get(params.id);
    if (!stay || stay.guest !== user) throw new NotFound('There is no such stay.');
    if (stay.status === 'cancelled') return view(store, stay);
    if (stay.check_in < dayOf(now())) throw new Conflict('This stay has begun, and cannot be cancelled.');
    const cancellation = { status: 'cancelled', cancelled_at: now().toISOString(), cancelled_by: 'guest' } as const;
    return view(store, store('stays').update(stay.id, cancellation) ?? stay);
  },
);

const trip = { check_in: z.iso.date(), check_out: z.iso.date(), guests: z.int().min(1).default(1) };

api.get(
  '/api/listings',
  {
    name: 'search_listings',
    description: 'Places that match, cheapest first. Given both dates, only those that are free.',
    query: z.object({ city: z.string(), ...trip }).partial(),
    tool: true,
  },
  ({ query: { city = '', check_in, check_out, guests = 1 }, store, now }) => {
    const dates = check_in && check_out ? { check_in, check_out } : undefined;
    const nights = dates && nightsOf(dates, now());
    const listings = store('listings')
      .all()
      .filter((listing) => listing.city.toLowerCase().includes(city.trim().toLowerCase()))
      .filter((listing) => listing.sleeps >= guests && (!dates || isFree(store, listing, dates)))
      .sort((a, b) => a.price - b.price);
    return { listings, nights };
  },
);

api.post(
  '/api/stays',
  { name: 'book_stay', description: 'Books a place.', status: 201, body: { listing_id: z.int(), ...trip }, tool: true },
  ({ body, store, user, now }) => {
    if (user === null) throw new Unauthorized('Sign in to book.');
    const listing = store('listings').get(body.listing_id);
    if (!listing) throw new NotFound('There is no such place.');
    const total = nightsOf(body, now()) * listing.price;
    if (body.guests > listing.sleeps) throw new BadRequest(`This place sleeps ${listing.sleeps}.`);
    if (!isFree(store, listing, body)) throw new Conflict('This place is not free on those dates.');
    const booking = { guest: String(user), status: 'confirmed', total, booked_at: now().toISOString() } as const;
    return view(store, store('stays').insert({ ...body, ...booking }));
  },
);

console.log(`Wayside is at ${(await listen()).url}`);
