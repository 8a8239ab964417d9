import { path, type ResultOf } from '../api.ts';
import { bytes, dateAndTime } from '../format.ts';
import { useGet } from '../resource.ts';
import { Badge, Card, Table } from '../ui/page.tsx';
import { useSome } from '../ui/pager.tsx';

export function Deliveries({ id }: { id: string }) {
  const { data } = useGet<ResultOf<'listDeliveries'>>(path`/api/automations/${id}/deliveries`, 3000);
  const [shown, more] = useSome(data?.deliveries ?? []);
  if (shown.length === 0) return null;
  return (
    <Card title="Calls that made no run">
      <div class="folding">
        <Table columns={['Received', 'Reason', 'Payload', 'Detail']}>
          {shown.map(({ at, reason, payloadBytes, detail }, index) => (
            <tr key={index}>
              <td class="muted">{dateAndTime(at)}</td>
              <td>
                <Badge>{reason}</Badge>
              </td>
              <td class="tight">{payloadBytes !== null && bytes(payloadBytes)}</td>
              <td class="rest">{detail}</td>
            </tr>
          ))}
        </Table>
      </div>
      {more}
    </Card>
  );
}
