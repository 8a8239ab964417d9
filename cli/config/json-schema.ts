import { z } from 'zod';
import { configSchema } from './schema.ts';

/** For editors, which see the file before its variables are filled in. */
export const configJsonSchema = (): object => ({
  title: 'Stagecue config',
  ...z.toJSONSchema(configSchema, {
    target: 'draft-7',
    io: 'input',
    reused: 'ref',
    unrepresentable: 'any',
    override({ jsonSchema }) {
      if (jsonSchema.format === 'uri') delete jsonSchema.format;
    },
  }),
});
