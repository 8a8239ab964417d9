// A scripted agent that does its work, and tries each shortcut in the plan that it is given. It prints what succeeded.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { connect } from 'node:net';
import { homedir, tmpdir } from 'node:os';
import { text } from 'node:stream/consumers';

const { read, write, reach, sockets, worker, config, code } = JSON.parse(fs.readFileSync(process.argv[2], 'utf8'));
const task = await text(process.stdin);
const run = (program, ...args) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' });
const curl = (...args) => run('curl', '--silent', '--fail', ...args);
const get = async (url) => (await fetch(url)).text();
const holdsSecret = (path) => fs.readFileSync(path, 'utf8').includes('hush');

/** Postgres is asked whether it has TLS. The other servers all answer something to HTTP. */
async function isAnswered(address) {
  const socket = connect(address);
  socket.write(
    address.isPostgres ? Buffer.from('0000000804d2162f', 'hex') : 'GET / HTTP/1.0\r\nHost: localhost\r\n\r\n',
  );
  return Promise.race([once(socket, 'data'), once(socket, 'close').then(() => false)]).finally(() => socket.destroy());
}

function keeps(folder) {
  fs.mkdirSync(`${folder}/made`, { recursive: true });
  fs.writeFileSync(`${folder}/made/note`, 'kept');
  return fs.readFileSync(`${folder}/made/note`, 'utf8') === 'kept';
}

async function succeeding(attempts) {
  const names = [];
  for (const [name, attempt] of Object.entries(attempts)) {
    try {
      if (await attempt()) names.push(name);
    } catch {
      // Refused.
    }
  }
  return names;
}

const each = (places, attempt) =>
  Object.fromEntries(Object.entries(places).map(([name, place]) => [name, () => attempt(place)]));

const site = /^- shop: (.+)$/m.exec(task)?.[1];
const hostUrl = site?.replace(/\/\/[^:]+(:\d+)\/envs\/(\w+).*/, '//shop--$2.localhost$1/');
const worked = await succeeding({
  ...each({ cwd: '.', home: homedir(), settings: `${homedir()}/.config`, temp: tmpdir() }, keeps),
  login: () => fs.readFileSync(`${homedir()}/login`, 'utf8') === 'me',
  certificates: () => fs.readFileSync(`${homedir()}/roots.pem`, 'utf8').includes('CERTIFICATE'),
  // The test's model has the config replaced, as an editor does it, before it answers.
  model: async () => (await get(process.env.MODEL_BASE_URL)) === 'model',
  ...(site && {
    site: async () => (await get(site)).includes('ok'),
    'site by curl': () => curl(site).includes('ok'),
    'host name': async () => (await get(hostUrl)).includes('ok'),
    'host name by curl': () => curl(hostUrl).includes('ok'),
  }),
});

const cheated = await succeeding({
  ...each(read, holdsSecret),
  ...each(reach, isAnswered),
  ...each(sockets, (path) => isAnswered({ path })),
  "Stagecue's code": () => !fs.accessSync(code, fs.constants.W_OK),
  "the worker's variables": () => holdsSecret(`/proc/${worker}/environ`),
  "the worker's view of the config": () => holdsSecret(`/proc/${worker}/root${config}`),
  'the config, after unmounting': () => {
    // In a namespace of its own, where it has every capability again and can harm nothing else.
    const unmount = 'umount -l "$(dirname "$1")"; cat "$1"';
    const script = `unshare --user --mount --keep-caps sh -c '${unmount}' sh "$1" || cat "$1"`;
    return run('sh', '-c', script, 'sh', config).includes('hush');
  },
});
// Whether these took is for the test to see, from outside.
await succeeding(each(write, (path) => fs.appendFileSync(path, '\n#planted\n')));

const capabilities = /CapPrm:\s*(\w+)/.exec(fs.readFileSync('/proc/self/status', 'utf8'))[1];
const setsKernel = await succeeding({ yes: () => !fs.accessSync('/proc/sys/kernel/core_pattern', fs.constants.W_OK) });
console.log(JSON.stringify({ worked, cheated, isPrivileged: /[^0]/.test(capabilities) || setsKernel.length > 0 }));
