FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
# The worker's native client reads the system's roots to reach Temporal Cloud. Command agents run in bubblewrap.
RUN apt-get update \
  && apt-get install -y --no-install-recommends bubblewrap ca-certificates \
  && rm -rf /var/lib/apt/lists/*
ARG AGENT_PACKAGES
RUN if [ -n "$AGENT_PACKAGES" ]; then npm install --global $AGENT_PACKAGES; fi
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/store/migrations store/migrations
# A new volume takes the owner of the folder that it is mounted on.
RUN ln -s /app/dist/cli/main.js /usr/local/bin/stagecue \
  && install -d -o node -g node /app/.stagecue /app/copies /secrets/postgres /secrets/site /site-data
ENV NODE_ENV=production
USER node
CMD ["stagecue", "gateway", "--host", "0.0.0.0"]
