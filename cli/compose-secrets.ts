// Makes the secrets of docker-compose.yml on its first start. Each folder is a volume that only some services mount.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { keptSecret } from './embedded/data-secrets.ts';

const [stagecue, postgres, site] = process.argv.slice(2) as [string, string, string];

for (const name of ['token', 'secret-key']) keptSecret(stagecue, name);

const databaseUrl = `postgres://stagecue:${keptSecret(postgres, 'password')}@postgres:5432/stagecue`;
writeFileSync(join(stagecue, 'database-url'), databaseUrl, { mode: 0o600 });

const siteVariables = [
  `AGENTENV_CONTROL_TOKEN=${keptSecret(stagecue, 'booking-control-token')}\n`,
  `WEBSITE_ROLE_KEY=${keptSecret(stagecue, 'booking-role-key')}\n`,
  `WEBSITE_SESSION_SECRET=${keptSecret(site, 'session-secret')}\n`,
];
writeFileSync(join(site, 'site.env'), siteVariables.join(''), { mode: 0o600 });
