import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

export const PACKAGE_JSON = pathToFileURL(createRequire(import.meta.url).resolve('stagecue/package.json'));
export const BUILT_PAGE = new URL('dist/console/page/', PACKAGE_JSON);
