import type { Cluster } from './cluster.ts';

const neverWritten = (table: string): string => `
  create function skip_${table}() returns trigger language plpgsql as $$ begin return null; end $$;
  create trigger skip before insert on ${table} for each row execute function skip_${table}()`;

/** SQL that takes a safeguard out of the scratch database, to show that the checks notice. */
export const WITHOUT: Record<string, string> = {
  // Anyone may send a step that has no outcome yet, whoever else is sending it.
  intents: `
    create or replace function claim_step(
      p_env text, p_step text, p_key integer, p_owner text, lease interval, take_over boolean
    ) returns text language plpgsql as $$
    begin
      perform from env_heads where env = p_env for update;
      if not found or exists (select from journal where env = p_env and uid = p_step) then return 'over'; end if;
      insert into intents values (p_env, p_step, p_key, p_owner, now() + lease)
      on conflict (env, step) do update set owner = p_owner;
      return 'fresh';
    end $$`,

  // A run forgets that its agent was called.
  'sent-mark': `
    create function forget_sending() returns trigger language plpgsql as $$
    begin
      new.sent_by := null;
      new.sent_at := null;
      return new;
    end $$;
    create trigger forget_sending before update on runs for each row execute function forget_sending()`,

  // An env is not marked for a call that its upstream did not answer.
  'lost-answers': `
    create function forget_lost_answers() returns trigger language plpgsql as $$
    begin
      new.summary := jsonb_set(new.summary::jsonb, '{problems}', jsonb_path_query_array(
        new.summary::jsonb, '$.problems[*] ? (@.kind != "answer_lost" && @.kind != "not_served")'));
      return new;
    end $$;
    create trigger forget_lost_answers before update of summary on env_heads
    for each row execute function forget_lost_answers()`,

  // Nobody knows which rollouts had begun when the last gateway died.
  'begun-rollouts': neverWritten('begun_rollouts'),

  // Nobody knows who has written to a site that keeps no copies.
  'shared-writes': neverWritten('shared_writes'),
};

export async function switchOff(cluster: Cluster, safeguards: string[]): Promise<void> {
  for (const safeguard of safeguards) await cluster.sql(WITHOUT[safeguard] as string);
}
