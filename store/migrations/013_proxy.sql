-- The certificate of the proxy's authority. Its private key is derived from the secret key, and is stored nowhere.
create table proxy_authorities (public_key bytea primary key, certificate text not null);
