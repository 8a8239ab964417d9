/**
 * For work that is held under a lease in Postgres. The SDK then sends one heartbeat a minute, each of which Temporal
 * Cloud bills. A dead worker is found sooner, by its leases: see activities/takeover.ts.
 */
export const LEASED_HEARTBEAT_TIMEOUT = '90s';
