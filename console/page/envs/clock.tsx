import { useRef, useState } from 'preact/hooks';
import type { ClockMoved, ClockState } from '../../../api/shapes.ts';
import { get, PAST_THE_END, path, type ResultOf, send } from '../api.ts';
import { count, virtualTime } from '../format.ts';
import { useResource } from '../resource.ts';
import { ActionButton, FormButton } from '../ui/buttons.tsx';
import { Field, type Values } from '../ui/form.tsx';
import { Icon } from '../ui/icon.tsx';

const UNIT_SECONDS = { seconds: 1, minutes: 60, hours: 3600, days: 86_400 };

async function readWithNextEvent(id: string): Promise<ClockState & { next?: string | null }> {
  const clock = await get<ClockState>(path`/envs/${id}/clock/state`);
  if (!clock.armed) return clock;
  const state = await get<ResultOf<'state'>>(path`/envs/${id}/triggers/state`, { since: PAST_THE_END, limit: 1 });
  return { ...clock, next: state.next_event_at };
}

function movedText({ due, caught_up }: ClockMoved): string {
  if (!caught_up) return 'The clock moved, but no worker has said yet what fell due.';
  return due.length > 0 ? `The clock moved. Fell due: ${due.join(', ')}.` : 'The clock moved. No trigger fell due.';
}

const rateText = (rate = 1): string => (rate === 0 ? 'frozen' : rate === 1 ? 'real speed' : `${count(rate)}× speed`);

function SetClock({ id, clock }: { id: string; clock: ClockState }) {
  const set = ({ time, rate }: Values) =>
    send('PUT', path`/envs/${id}/clock/set-time`, {
      virtual_time: new Date(`${time}Z`).toISOString(),
      virtual_seconds_per_real_second: Number(rate),
      time_zone: clock.time_zone,
    });
  const now = (clock.virtual_time ?? new Date().toISOString()).slice(0, 16);
  return (
    <FormButton text="Set the clock" title="Set the clock" submit="Set" onSubmit={set}>
      {clock.armed && <p>Time triggers that do not wait for another trigger are scheduled anew from this time.</p>}
      <Field label="Time (UTC)">
        <input name="time" type="datetime-local" defaultValue={now} required />
      </Field>
      <Field label="Speed" hint="Virtual seconds for each real second. 0 freezes the clock.">
        <input
          name="rate"
          type="number"
          min="0"
          step="any"
          defaultValue={clock.virtual_seconds_per_real_second ?? 0}
          required
        />
      </Field>
    </FormButton>
  );
}

/** A frozen clock goes on at the speed that it had when it was frozen here, or else at real speed. */
function Freeze({ id, rate = 1 }: { id: string; rate?: number }) {
  const lastRate = useRef(1);
  if (rate > 0) lastRate.current = rate;
  const toggle = () =>
    send('PUT', path`/envs/${id}/clock/set-rate`, { virtual_seconds_per_real_second: rate > 0 ? 0 : lastRate.current });
  return <ActionButton work={toggle}>{rate > 0 ? 'Freeze' : 'Unfreeze'}</ActionButton>;
}

function MoveClock({ id }: { id: string }) {
  const controls = useRef<HTMLDivElement>(null);
  const [amount, setAmount] = useState('1');
  const [unit, setUnit] = useState<keyof typeof UNIT_SECONDS>('hours');
  async function advance(): Promise<string> {
    if (!(Number(amount) > 0)) throw new Error('The clock only moves forward: enter a number above 0.');
    const by = `PT${(Number(amount) * UNIT_SECONDS[unit]).toFixed(3)}S`;
    return movedText(await send('PUT', path`/envs/${id}/clock/advance`, { by }));
  }
  async function next(): Promise<string> {
    const moved = await send<ResultOf<'next'>>('POST', path`/envs/${id}/clock/next`);
    return moved.advanced ? movedText(moved) : 'Nothing is waiting for the clock.';
  }
  return (
    <div class="cluster" ref={controls}>
      <input
        type="number"
        aria-label="Amount to advance by"
        min="0"
        step="any"
        value={amount}
        onInput={({ currentTarget }) => setAmount(currentTarget.value)}
        onKeyDown={({ key }) => key === 'Enter' && controls.current?.querySelector('button')?.click()}
      />
      <select aria-label="Unit" value={unit} onChange={({ currentTarget }) => setUnit(currentTarget.value as never)}>
        {Object.keys(UNIT_SECONDS).map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
      <ActionButton work={advance}>Advance</ActionButton>
      <ActionButton work={next}>Next event</ActionButton>
    </div>
  );
}

export function Clock({ id }: { id: string }) {
  const { data: clock, error } = useResource(() => readWithNextEvent(id), [], 1000);
  return (
    <section class="card bar clock" aria-label="Clock">
      <Icon name="clock" />
      {clock?.virtual_time ? (
        <>
          <time dateTime={clock.virtual_time}>{virtualTime(clock.virtual_time, clock.time_zone)}</time>
          <span class="muted grow">
            {rateText(clock.virtual_seconds_per_real_second)}
            {clock.next && ` · next event ${virtualTime(clock.next, clock.time_zone)}`}
          </span>
          <MoveClock id={id} />
          <Freeze id={id} rate={clock.virtual_seconds_per_real_second} />
        </>
      ) : (
        <span class="muted grow">{clock ? 'The clock is not set.' : (error?.message ?? 'Loading…')}</span>
      )}
      {clock && <SetClock id={id} clock={clock} />}
    </section>
  );
}
