import { z } from 'zod';

export const collections = {
  users: z.object({ id: z.string() }),
  notes: z.object({ id: z.int(), owner: z.string(), text: z.string(), at: z.iso.datetime() }),
};

export type Note = z.infer<typeof collections.notes>;
