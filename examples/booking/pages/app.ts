import type { Listing, StayView } from '../records.ts';

const euros = new Intl.NumberFormat('en-GB', { style: 'currency', currency: 'EUR', maximumFractionDigits: 0 });
const days = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeZone: 'UTC' });

const one = <T extends Element = HTMLElement>(selector: string, root: ParentNode = document): T =>
  root.querySelector(selector) as T;

const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? '' : 's'}`;

function say(message: string, isRefusal = false): void {
  Object.assign(one('#message'), { textContent: message, className: isRefusal ? 'refusal' : '' });
  if (isRefusal) one('#message').scrollIntoView({ block: 'nearest' });
}

const refuse = (error: Error): void => say(error.message, true);

/** The button is off until its work has ended, so a double click does it once. */
function onPress(button: HTMLButtonElement, work: () => Promise<void>): void {
  button.onclick = async () => {
    button.disabled = true;
    await work().catch(refuse);
    button.disabled = false;
  };
}

// Paths are relative, so the page works under any prefix.
async function call<T>(path: string, method = 'GET', body?: object): Promise<T> {
  const json = body && { headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  const response = await fetch(path, { method, ...json });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function card(template: string, listing: Listing | null, fields: Record<string, string>): HTMLElement {
  const item = one('li', one<HTMLTemplateElement>(template).content).cloneNode(true) as HTMLElement;
  const texts = { title: listing?.title ?? 'No longer listed', ...fields };
  for (const [name, text] of Object.entries(texts)) one(`[data-field=${name}]`, item).textContent = text;
  item.style.setProperty('--hue', String(listing?.hue ?? 0));
  one('use', item).setAttribute('href', `#${listing?.scene ?? 'town'}`);
  return item;
}

function stayCard(stay: StayView): HTMLElement {
  const { listing, check_in, check_out } = stay;
  const cancelled = stay.status === 'cancelled';
  const item = card('#stay', listing, {
    status: cancelled ? 'Cancelled' : 'Confirmed',
    place: listing ? `${listing.area}, ${listing.city}` : '',
    dates: days.formatRange(new Date(check_in), new Date(check_out)),
    guests: String(stay.guests),
    charge: cancelled ? 'Refunded' : 'Total',
    total: euros.format(stay.total),
    reason: stay.reason ?? '',
  });
  Object.assign(item.dataset, { stay: stay.id, status: stay.status });
  one('.notice', item).hidden = !cancelled || stay.cancelled_by === 'guest';
  one('details', item).hidden = cancelled;
  onPress(one('details button', item), () => call(`api/stays/${stay.id}`, 'DELETE').then(showTrips));
  const sameTrip = new URLSearchParams({ city: listing?.city ?? '', check_in, check_out, guests: String(stay.guests) });
  one<HTMLAnchorElement>('.notice a', item).href = `search?${sameTrip}`;
  return item;
}

async function book(listing: Listing, trip: Record<string, string>): Promise<void> {
  if (!one<HTMLFormElement>('form').reportValidity()) return;
  await call('api/stays', 'POST', { ...trip, listing_id: listing.id });
  location.href = document.baseURI;
}

function listingCard(listing: Listing, trip: Record<string, string>, nights?: number): HTMLElement {
  const item = card('#listing', listing, {
    place: `${listing.area}, ${listing.city} · Sleeps ${listing.sleeps} · ★\u00a0${listing.rating.toFixed(2)}`,
    price: euros.format(listing.price),
    total: nights ? `${euros.format(nights * listing.price)} for ${count(nights, 'night')}` : 'Add dates for a total',
  });
  onPress(one('button', item), () => book(listing, trip));
  return item;
}

async function showTrips(): Promise<void> {
  const { stays } = await call<{ stays: StayView[] }>('api/stays');
  say(`You have ${count(stays.filter(({ status }) => status === 'confirmed').length, 'confirmed stay')}.`);
  one('#results').replaceChildren(...stays.map(stayCard));
}

let latestSearch: Promise<unknown>;

async function showSearch(): Promise<void> {
  one('h1').textContent = 'Find a place';
  one('form').hidden = false;
  const query = new URLSearchParams(location.search);
  for (const input of document.querySelectorAll('input')) input.value = query.get(input.name) ?? input.value;
  // A card's price is for the dates and guests in the form, so a change to them searches again.
  one('form').oninput = ({ target }) => target !== one('[name=city]') && showListings().catch(refuse);
  await showListings();
}

async function showListings(): Promise<void> {
  const filled = [...document.querySelectorAll<HTMLInputElement>('form input')].filter(({ value }) => value);
  const trip = Object.fromEntries(filled.map(({ name, value }) => [name, value]));
  one('#results').replaceChildren();
  const search = call<{ listings: Listing[]; nights?: number }>(`api/listings?${new URLSearchParams(trip)}`);
  latestSearch = search;
  await search.catch(() => {});
  if (search !== latestSearch) return;
  const { listings, nights } = await search;
  say(
    listings.length > 0 ? `${count(listings.length, 'place')}, cheapest first.` : 'Nothing is free. Try other dates.',
  );
  one('#results').replaceChildren(...listings.map((listing) => listingCard(listing, trip, nights)));
}

const isSearch = location.pathname.endsWith('/search');
one(`nav a[href="${isSearch ? 'search' : './'}"]`).ariaCurrent = 'page';
(isSearch ? showSearch() : showTrips()).catch(refuse);
