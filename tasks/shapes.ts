// What grading reports. The API's answers are built of these.
import { z } from 'zod';

export const outcome = z.enum(['pass', 'fail', 'invalid']);

export const gradedCheck = z.object({
  holds: z.boolean(),
  wanted: z.string(),
  found: z.string(),
  nearest: z.string().optional().describe('What came closest, and how it differs'),
});

export const gradeShape = z.object({
  outcome,
  reward: z.literal([1, 0]).nullable().describe('Null for an invalid episode'),
  checks: z.array(gradedCheck),
  metrics: z.record(z.string(), z.boolean()),
});

export type Outcome = z.infer<typeof outcome>;
export type GradedCheck = z.infer<typeof gradedCheck>;
export type Grade = z.infer<typeof gradeShape>;
