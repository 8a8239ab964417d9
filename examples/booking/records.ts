import { z } from 'zod';

export const collections = {
  listings: z.object({
    id: z.int(),
    title: z.string(),
    city: z.string(),
    area: z.string(),
    sleeps: z.int(),
    /** Euros a night. */
    price: z.number(),
    rating: z.number(),
    scene: z.enum(['town', 'coast', 'peaks']),
    hue: z.number(),
  }),
  stays: z.object({
    id: z.int(),
    guest: z.string(),
    listing_id: z.int(),
    check_in: z.iso.date(),
    check_out: z.iso.date(),
    guests: z.int(),
    total: z.number(),
    status: z.enum(['confirmed', 'cancelled']),
    booked_at: z.iso.datetime().optional(),
    cancelled_at: z.iso.datetime().optional(),
    /** Absent if the host cancelled. */
    cancelled_by: z.literal('guest').optional(),
    reason: z.string().optional(),
  }),
};

export type Listing = z.infer<typeof collections.listings>;
export type Stay = z.infer<typeof collections.stays>;
export type StayView = Stay & { listing: Listing | null };
