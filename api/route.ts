import type { z } from 'zod';

/** One HTTP route as data. Serving it, the typed client and the OpenAPI document all read this. */
export interface Route {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** With `:name` for a parameter. */
  path: string;
  summary: string;
  /** `token` is the control token, `account` any account's bearer, and `webhook` an automation's own secret. */
  access: 'open' | 'token' | 'account' | 'webhook';
  /** Served for any env under /envs/<id>, and for the default env at the root. */
  perEnv?: boolean;
  query?: z.ZodObject;
  body?: z.ZodType;
  /** Absent when the answer is not one JSON value. */
  response?: z.ZodType;
  /** How long it may wait before it answers, unless the body has `timeout_seconds`. */
  waitSeconds?: number;
  /** Of a success, if not 200. */
  status?: number;
}

export type BodyOf<R> = R extends { body: z.ZodType } ? z.output<R['body']> : undefined;
export type QueryOf<R> = R extends { query: z.ZodType } ? z.output<R['query']> : undefined;
export type ResponseOf<R> = R extends { response: z.ZodType } ? z.output<R['response']> : undefined;
