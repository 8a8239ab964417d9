import { startWorker } from './installation.ts';

const [addresses, agents] = JSON.parse(process.argv[2]);
await startWorker(addresses, agents);
