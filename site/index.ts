export { z } from 'zod';
export { type Html, html } from './api/html.ts';
export type { Api, Context, RouteOptions } from './api/route.ts';
export type { Id } from './collections/baseline.ts';
export type { Collection, Store } from './collections/store.ts';
export type { Deployment, SiteOptions } from './config.ts';
export { BadRequest, Conflict, Forbidden, InvalidParams, NotFound, SiteError, Unauthorized } from './errors.ts';
export { createSite, type RunningSite, type Site } from './site.ts';
