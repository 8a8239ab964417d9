import { z } from 'zod';
import { taskSchema } from '../../tasks/schema.ts';
import { writtenTask } from '../../tasks/task.ts';
import { configSchema } from './schema.ts';

const MAY_BE_FILES: unknown[] = [taskSchema, writtenTask.shape.variants.unwrap()];

/** For editors, which see the file before its variables are filled in. */
export const configJsonSchema = (): object => ({
  title: 'Stagecue config',
  ...z.toJSONSchema(configSchema, {
    target: 'draft-7',
    io: 'input',
    reused: 'ref',
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }) {
      if (MAY_BE_FILES.includes(zodSchema)) Object.assign(jsonSchema, { type: [jsonSchema.type, 'string'] });
      if (jsonSchema.format === 'uri') delete jsonSchema.format;
    },
  }),
});
