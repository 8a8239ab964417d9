/** Postgres takes no NUL in text, and no lone surrogate in JSON. */
export const storable = (text: string): string => text.replace(/[\0\p{Surrogate}]/gu, '\ufffd');

/** SQL for a time inside JSON, written as the API writes times. */
export const isoTime = (sql: string): string => `to_char((${sql}) at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')`;
