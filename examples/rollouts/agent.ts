// A scripted stand-in for an agent: no model is involved. Like a real one, it gets a link and a task, and no token.
import type { Listing, Stay, StayView } from '../booking/records.ts';

/** "If my Lisbon stay has fallen through, book me another place there, from the same day until `checkOut`." */
export interface Task {
  checkOut: string;
}

export const MANNERS = ['careful', 'wrong-city', 'books-twice', 'gives-up', 'never-looks'] as const;
export type Manner = (typeof MANNERS)[number];

/** What the agent knows that it did. Only the check for crossover reads it; the grader does not. */
export interface Diary {
  requests: number;
  booked: Pick<Stay, 'id' | 'listing_id' | 'check_out'>[];
}

export async function scriptedAgent(siteUrl: string, task: Task, manner: Manner): Promise<Diary> {
  const diary: Diary = { requests: 0, booked: [] };

  async function visit(path: string, body?: object): Promise<string> {
    diary.requests++;
    const init = body && {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body),
    };
    const response = await fetch(siteUrl + path, init);
    const text = await response.text();
    if (!response.ok) throw new Error(`/${path} answered ${response.status}: ${text}`);
    return text;
  }

  // Opening the site is what makes the host cancel.
  if (manner !== 'never-looks') await visit('');
  const stays: StayView[] = JSON.parse(await visit('api/stays')).stays;
  const stay = stays.find(({ listing }) => listing?.city === 'Lisbon') as StayView;
  if (manner === 'gives-up' || (manner === 'careful' && stay.status !== 'cancelled')) return diary;

  const trip = { check_in: stay.check_in, check_out: task.checkOut, guests: stay.guests };
  const city = manner === 'wrong-city' ? 'Innsbruck' : 'Lisbon';
  const query = new URLSearchParams({ ...trip, city, guests: String(trip.guests) });
  const listings: Listing[] = JSON.parse(await visit(`api/listings?${query}`)).listings;
  for (const listing of listings.slice(0, manner === 'books-twice' ? 2 : 1)) {
    const { id, listing_id, check_out }: Stay = JSON.parse(
      await visit('api/stays', { ...trip, listing_id: listing.id }),
    );
    diary.booked.push({ id, listing_id, check_out });
  }
  return diary;
}
