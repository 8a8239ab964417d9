import type { AutomationView, RunView } from '../../../api/automations/views.ts';
import { Badge } from '../ui/page.tsx';

export const AutomationStatus = ({ automation: { paused, failure, awaitsSecret } }: { automation: AutomationView }) => (
  <span class="cluster">
    {failure && <span class="badge bad">failing</span>}
    {awaitsSecret && <span class="badge busy">no secret</span>}
    {paused && <Badge>paused</Badge>}
    {!failure && !awaitsSecret && !paused && <Badge>active</Badge>}
  </span>
);

export function RunStatus({ run: { status, cancelRequested, finishedAt, wait } }: { run: RunView }) {
  if (cancelRequested && !finishedAt) return <Badge>cancelling</Badge>;
  return wait?.reason === 'retry' ? <span class="badge bad">retrying</span> : <Badge>{status}</Badge>;
}
