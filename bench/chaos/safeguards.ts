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
};
