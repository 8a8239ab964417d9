import type { DeliveryView } from '../../api/automations/views.ts';
import { own } from '../../lib/issues.ts';
import type { Queryable } from '../database.ts';

export interface Delivery {
  reason: DeliveryView['reason'];
  detail?: string;
  payloadBytes?: number;
}

/** The reasons for which a call that should have made a run made none. */
export const LOST_CALLS: Partial<Record<DeliveryView['reason'], string>> = {
  'too-large': 'the body was too large',
  'invalid-utf8': 'the body was not UTF-8',
  'key-reused': 'its key had been used for another body',
  'backlog-full': 'the backlog was full',
  expired: 'its signature was too old',
  'rate-limited': 'the sender is dropping events',
};

/** With a `version`, records nothing and gives false unless the owner is an automation still at that version. */
export async function recordDelivery(
  db: Queryable,
  owner: { id: string; version?: number },
  { reason, detail, payloadBytes }: Delivery,
): Promise<boolean> {
  const { rowCount } = await db.query({
    name: 'record-delivery',
    text: `select record_delivery($1, $3, $4, $5, null)
           where $2::integer is null or exists (select from automations where id = $1 and version = $2)`,
    values: [owner.id, owner.version, reason, detail, payloadBytes],
  });
  return rowCount === 1;
}

export async function listDeliveries(db: Queryable, ownerIds: string[]): Promise<DeliveryView[]> {
  const { rows } = await db.query(
    `select at, reason, detail, payload_bytes as "payloadBytes", run_id as "runId"
     from deliveries where owner_id = any($1) order by seq desc`,
    [ownerIds],
  );
  return rows.map((row) => ({
    ...row,
    at: row.at.toISOString(),
    detail: row.detail ?? own(LOST_CALLS, row.reason) ?? null,
  }));
}
