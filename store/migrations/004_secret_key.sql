-- Tells one STAGECUE_SECRET_KEY from another, and gives nothing away of it.
alter table installation add column key_fingerprint bytea;
