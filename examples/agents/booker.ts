// A scripted agent for the demo's booking site. It calls no model, and knows only its prompt and what the site tells it.
// It makes one booking at most, and only for dates that the prompt spells out, so it fails some tasks.
import { text } from 'node:stream/consumers';
import type { Listing, StayView } from '../booking/records.ts';

const NUMBERS: Record<string, number> = { one: 1, two: 2, three: 3, four: 4, five: 5, six: 6 };

const task = await text(process.stdin);
const [prompt = ''] = task.split('\n\nWork in the environment');
const site = /^- booking: (\S+)$/m.exec(task)?.[1];
if (!site) throw new Error('The task names no booking site.');

const get = async <Answer>(path: string): Promise<Answer> => (await fetch(site + path)).json() as Promise<Answer>;
const isMentioned = (place: string): boolean => prompt.includes(place);

async function book(check_in: string, check_out: string): Promise<string> {
  const [, word = 'one'] = /(?:for|^) ?(one|two|three|four|five|six)\b/.exec(prompt.toLowerCase()) ?? [];
  const guests = NUMBERS[word];
  const { listings: all } = await get<{ listings: Listing[] }>('api/listings');
  const area = all.find((listing) => isMentioned(listing.area))?.area;
  const city = all.find((listing) => isMentioned(listing.city))?.city ?? '';
  const query = new URLSearchParams({ city, check_in, check_out, guests: String(guests) });
  const { listings } = await get<{ listings: Listing[] }>(`api/listings?${query}`);
  const free = listings.filter((listing) => !area || listing.area === area);
  const [chosen] = free.sort((a, b) => (isMentioned('best rated') ? b.rating - a.rating : a.price - b.price));
  if (!chosen) return 'It is not free on those dates.';

  const body = JSON.stringify({ listing_id: chosen.id, check_in, check_out, guests });
  const send = () =>
    fetch(`${site}api/stays`, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
  let response = await send();
  if (response.status === 503) response = await send();
  if (!response.ok) return `The site refused the booking with HTTP ${response.status}.`;
  return `I booked ${chosen.title} for ${((await response.json()) as StayView).total} euros.`;
}

async function report(): Promise<string> {
  const { stays } = await get<{ stays: StayView[] }>('api/stays');
  if (isMentioned('cost')) {
    const named = stays.filter(({ listing }) => listing && isMentioned(listing.city));
    return `They cost ${named.reduce((sum, { total }) => sum + total, 0)} euros.`;
  }
  return stays.map(({ listing, status, reason }) => `${listing?.city}: ${status}. ${reason ?? ''}`).join('\n');
}

await (await fetch(site)).text();
const [from, until] = prompt.match(/\d{4}-\d\d-\d\d/g) ?? [];
console.log(from && until ? await book(from, until) : await report());
