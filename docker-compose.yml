# docker compose up --build --wait
# The site is then at http://127.0.0.1:7400/website/booking/. See docs/operations.md.
name: stagecue

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 30

# Docker's default keeps every line for ever. This keeps 100 MB for each container.
x-logging: &logging
  driver: local

x-stagecue: &stagecue
  build: .
  init: true
  restart: unless-stopped
  logging: *logging
  stop_grace_period: 30s
  networks: [backend, sites]
  volumes:
    - ./deploy:/app/deploy:ro
    - stagecue-secrets:/app/.stagecue:ro
  depends_on:
    temporal-namespace: { condition: service_completed_successfully }
    booking: { condition: service_healthy }

x-stagecue-variables: &stagecue-variables
  TEMPORAL_ADDRESS: temporal:7233
  DATABASE_URL_FILE: /app/.stagecue/database-url
  STAGECUE_HOST: 0.0.0.0
  STAGECUE_INTERNAL_URL: http://gateway:7400
  BOOKING_URL: http://booking:8000
  BOOKING_CONTROL_TOKEN_FILE: /app/.stagecue/booking-control-token
  BOOKING_ROLE_KEY_FILE: /app/.stagecue/booking-role-key

services:
  gateway:
    <<: *stagecue
    command: [stagecue, gateway, deploy/stagecue.yaml]
    env_file:
      - { path: stagecue.env, required: false } # variables that deploy/stagecue.yaml names
    environment:
      <<: *stagecue-variables
      STAGECUE_PORT: 7400
      STAGECUE_PUBLIC_URL: ${STAGECUE_PUBLIC_URL:-http://127.0.0.1:7400}
      STAGECUE_CONSOLE_HOST: 0.0.0.0
      STAGECUE_CONSOLE_PORT: 7401
      STAGECUE_WEBHOOK_PORT: 7402
      STAGECUE_WEBHOOK_URL: ${STAGECUE_WEBHOOK_URL:-http://127.0.0.1:7402}
      STAGECUE_TEMPORAL_UI: http://127.0.0.1:8233
      STAGECUE_URL: http://127.0.0.1:7400 # for `docker compose exec gateway stagecue …`
    ports:
      - 127.0.0.1:7400:7400 # the only port that an agent should reach
      - 127.0.0.1:7401:7401 # the console
      - 127.0.0.1:7402:7402 # webhooks and nothing else: the only port to expose to the internet
    healthcheck:
      <<: *health
      test: [CMD, node, -e, "fetch('http://127.0.0.1:7400/healthz').then(({ ok }) => process.exit(ok ? 0 : 1))"]

  # docker compose up --detach --scale worker=4
  worker:
    <<: *stagecue
    build:
      context: .
      args:
        AGENT_PACKAGES: ${AGENT_PACKAGES:-} # npm packages whose programs your agents run
    command: [stagecue, worker, deploy/stagecue.yaml]
    # It lets its runs end first, and an agent has 15 minutes by default. They may need the gateway until then.
    stop_grace_period: 20m
    depends_on:
      gateway: { condition: service_started }
    env_file:
      - { path: stagecue.env, required: false }
      - { path: agents.env, required: false } # your agents' keys, for their passEnv
    environment:
      <<: *stagecue-variables
      # Where a run's agent reaches its rollout. The default suits an agent inside this stack.
      STAGECUE_PUBLIC_URL: ${STAGECUE_PUBLIC_URL:-http://gateway:7400}
      STAGECUE_METRICS_PORT: 7403
      STAGECUE_COPY_FOLDER: /app/copies # for sites with perRollout
    # A command agent's sandbox needs this, since Docker's defaults let a container make no namespaces:
    # security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    healthcheck:
      <<: *health
      test: [CMD, node, -e, "fetch('http://127.0.0.1:7403/healthz').then(({ ok }) => process.exit(ok ? 0 : 1))"]

  booking:
    build: .
    init: true
    restart: unless-stopped
    logging: *logging
    command: [node, --env-file=/secrets/site/site.env, dist/examples/booking/site.js]
    environment:
      HOST: 0.0.0.0
      PORT: 8000
      WEBSITE_DATA_DIR: /site-data
    networks: [sites]
    volumes:
      - site-secrets:/secrets/site:ro
      - site-data:/site-data
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8000/api/health').then(({ ok }) => process.exit(ok ? 0 : 1))"]

  # Generates every secret on the first start, and keeps them afterwards.
  secrets:
    build: .
    command: [node, dist/cli/compose-secrets.js, /app/.stagecue, /secrets/postgres, /secrets/site]
    network_mode: none
    volumes:
      - stagecue-secrets:/app/.stagecue
      - postgres-secrets:/secrets/postgres
      - site-secrets:/secrets/site

  postgres:
    image: postgres:16
    restart: unless-stopped
    logging: *logging
    command: [postgres, -c, max_connections=300, -c, jit=off]
    shm_size: 256mb
    environment:
      POSTGRES_USER: stagecue
      POSTGRES_DB: stagecue
      POSTGRES_PASSWORD_FILE: /secrets/postgres/password
    networks: [backend]
    volumes:
      - postgres-secrets:/secrets/postgres:ro
      - postgres-data:/var/lib/postgresql/data
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      # Over TCP, which the image's temporary first server does not offer.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, stagecue]

  # Each step leaves alone what is there, so a second start changes nothing.
  temporal-schema:
    image: temporalio/admin-tools:1.30.8
    entrypoint: [sh, -ec]
    command:
      - |
        export SQL_PASSWORD="$$(cat /secrets/postgres/password)"
        prepare() {
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u stagecue --db $$1"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility
    networks: [backend]
    volumes:
      - postgres-secrets:/secrets/postgres:ro
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.30.8
    restart: unless-stopped
    logging: *logging
    entrypoint: [sh, -ec]
    command:
      - POSTGRES_PWD="$$(cat /secrets/postgres/password)" exec /etc/temporal/entrypoint.sh
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: stagecue
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /deploy/temporal.yaml
      LOG_LEVEL: warn
    networks: [backend]
    volumes:
      - ./deploy:/deploy:ro
      - postgres-secrets:/secrets/postgres:ro
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, localhost, "7233"]

  # The server's port opens before it can answer, so this tries for a minute.
  temporal-namespace:
    image: temporalio/admin-tools:1.30.8
    entrypoint: [sh, -ec]
    command:
      - |
        for attempt in $$(seq 60); do
          temporal operator namespace describe --namespace "$$TEMPORAL_NAMESPACE" >/dev/null 2>&1 && exit 0
          temporal operator namespace create --namespace "$$TEMPORAL_NAMESPACE" --retention 72h || sleep 1
        done
        exit 1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    networks: [backend]
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    image: temporalio/ui:2.34.0
    restart: unless-stopped
    logging: *logging
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    networks: [backend]
    ports:
      - 127.0.0.1:8233:8080
    depends_on:
      temporal-namespace: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "8080"]

# A site can reach the gateway, and neither Temporal nor Postgres.
networks:
  backend:
  sites:

volumes:
  postgres-data:
  postgres-secrets:
  site-data:
  site-secrets:
  stagecue-secrets:
