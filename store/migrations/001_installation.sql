create table installation (id text primary key);
insert into installation values (left(gen_random_uuid()::text, 8));
