-- When a workflow was last asked to finish this env's deletion.
alter table envs add column handed_over_at timestamptz;
