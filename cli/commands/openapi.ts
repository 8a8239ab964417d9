import { createRequire } from 'node:module';
import { Command } from 'commander';
import { DEFAULT_PORT } from '../serve/options.ts';

export const openapiCommand = (): Command =>
  new Command('openapi')
    .description('print the OpenAPI 3.1 document of the HTTP API')
    .option('--server <url>', 'the address that it names', `http://127.0.0.1:${DEFAULT_PORT}`)
    .action(async ({ server }: { server: string }) => {
      const { openApiDocument } = await import('../../client/openapi.ts');
      const { version } = createRequire(import.meta.url)('stagecue/package.json');
      console.log(JSON.stringify(openApiDocument(version, server), null, 2));
    });
