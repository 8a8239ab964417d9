// The sandbox on Linux.
import { type ChildProcessWithoutNullStreams, execFile, spawn } from 'node:child_process';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { promisify } from 'node:util';
import which from 'which';
import { signalGroup } from '../../../lib/process-group.ts';
import { packageRoot } from '../../../store/database.ts';
import { Descriptors } from './descriptors.ts';
import { fileRules } from './files.ts';
import type { Sandbox } from './launch.ts';
import { mountFlags } from './mounts.ts';
import { Network } from './network.ts';
import { pathsIn, realPath } from './paths.ts';
import { NAME_SERVER, portsFor, servePorts } from './ports.ts';
import { proxyVariables } from './proxy.ts';

interface Bubblewrap {
  path: string;
  /** Whether a program in it can hold capabilities over its own network. Ubuntu's AppArmor profile forbids that. */
  hasCapabilities: boolean;
  /** From bubblewrap 0.11 and Linux 5.11. */
  hasOverlays: boolean;
}

const LISTEN = join(packageRoot, 'dist/activities/agents/sandbox/listen.js');

/** The child's descriptors after its three streams and the channel to the worker, which is 3. */
const FD = { flags: 4, status: 5, resolver: 6, hosts: 7, firstCopy: 8 };

/** Runs listen.ts, and then the rest of its arguments without the channel to the worker. */
const LISTEN_THEN_RUN = `NODE_OPTIONS= NODE_CHANNEL_FD=3 "$1" "$2" "$3" </dev/null >/dev/null || exit
shift 3; unset NODE_CHANNEL_FD NODE_CHANNEL_SERIALIZATION_MODE; exec "$@" 3>&-`;

/** An outer layer makes the network and may set it up. The agent, in an inner layer, may not. */
const NETWORK_LAYER = '--die-with-parent --unshare-user --uid 0 --gid 0 --cap-add ALL --unshare-net --dev-bind / /';
const AGENT_LAYER = '--die-with-parent --new-session --unshare-user --unshare-pid --unshare-ipc --cap-drop ALL';

/** The command line that runs `command` in the sandbox, with `first` in front of it once its network exists. */
function layered(
  { path, hasCapabilities }: Omit<Bubblewrap, 'hasOverlays'>,
  flags: string[],
  first: string[],
  command: string[],
): string[] {
  const agent = [...AGENT_LAYER.split(' '), '--uid', `${process.getuid?.()}`, '--gid', `${process.getgid?.()}`];
  // The agent reaches bubblewrap's own file through /proc/1/exe, and as root it owns that file.
  const network = [...NETWORK_LAYER.split(' '), '--ro-bind', realPath(path), realPath(path)];
  return hasCapabilities
    ? [...network, ...first, path, ...agent, ...flags, '--', ...command]
    : [...agent, '--unshare-net', ...flags, '--', ...first, ...command];
}

/** Finds out what this machine's bubblewrap can do, by trying. */
export async function findBubblewrap(): Promise<Sandbox> {
  const path = await which('bwrap', { nothrow: true });
  if (!path) throw new Error('Install bubblewrap, in which command agents run');
  const attempt = (hasCapabilities: boolean, ...flags: string[]): Promise<string | undefined> => {
    const mounts = ['--ro-bind', '/', '/', '--dev', '/dev', '--proc', '/proc', ...flags];
    const args = layered({ path, hasCapabilities }, mounts, [], ['/bin/sh', '-c', ':']);
    return promisify(execFile)(path, args, { env: {} }).then(
      () => undefined,
      ({ stderr, code }) => String(stderr?.trim() || code).split('\n')[0],
    );
  };
  const hasCapabilities = (await attempt(true)) === undefined;
  const failure = hasCapabilities ? undefined : await attempt(false);
  if (failure) throw new Error(`The sandbox cannot start (${failure}). Let bubblewrap make user namespaces`);
  const overlay = ['--overlay-src', join(packageRoot, 'dist'), '--tmp-overlay', '/tmp'];
  return sandboxIn({ path, hasCapabilities, hasOverlays: !(await attempt(hasCapabilities, ...overlay)) });
}

const sandboxIn =
  (bubblewrap: Bubblewrap): Sandbox =>
  async (command, granted, backstage) => {
    const { program, args, cwd } = command;
    const network = new Network(command, granted, backstage);
    const ports = portsFor(network, bubblewrap.hasCapabilities);
    const env = { ...command.env, ...(ports.proxyPort && proxyVariables(ports.proxyPort)) };
    const copies = new Descriptors(FD.firstCopy);
    let child: ChildProcessWithoutNullStreams;
    let flags: string[];
    try {
      const mounts = mountFlags(fileRules(command, granted, backstage), {
        needed: [cwd, process.execPath, LISTEN, ...pathsIn([program, ...args, ...Object.values(env)], cwd)],
        temporary: ['/tmp', '/var/tmp', ...pathsIn([process.env.TMPDIR ?? ''], '/')],
        hasOverlays: bubblewrap.hasOverlays,
        open: copies.open,
      });
      flags = [
        ...mounts,
        ...['--ro-bind-data', `${FD.resolver}`, realPath('/etc/resolv.conf')],
        ...['--ro-bind-data', `${FD.hosts}`, realPath('/etc/hosts')],
        ...['--json-status-fd', `${FD.status}`, '--chdir', realPath(cwd)],
        ...Object.entries(env).flatMap(([name, value]) => ['--setenv', name, value]),
      ];
      if (flags.some((flag) => flag.includes('\0'))) throw new Error('a variable holds a null character');
      const listen = ['/bin/sh', '-c', LISTEN_THEN_RUN, 'sh', process.execPath, LISTEN, JSON.stringify(ports)];
      // Flags go through a pipe, since every user can read a command line. The agent's variables are among them,
      // so that none of them, such as LD_PRELOAD, has a say outside the sandbox.
      const line = layered(bubblewrap, ['--args', `${FD.flags}`], listen, [program, ...args]);
      child = spawn(bubblewrap.path, line, {
        cwd: '/',
        env: {},
        detached: true,
        stdio: ['pipe', 'pipe', 'pipe', 'ipc', 'pipe', 'pipe', 'pipe', 'pipe', ...copies.stdio()],
      }) as ChildProcessWithoutNullStreams;
    } finally {
      copies.close();
    }
    servePorts(child, network, ports);
    child.once('close', () => network.end());

    const pipe = (fd: number): Duplex | undefined => (child.stdio?.[fd] as Duplex)?.on('error', () => {}).resume();
    pipe(FD.flags)?.end(flags.map((flag) => `${flag}\0`).join(''));
    pipe(FD.resolver)?.end(`nameserver ${NAME_SERVER}\n`);
    pipe(FD.hosts)?.end('127.0.0.1 localhost\n::1 localhost\n');
    let status = '';
    pipe(FD.status)?.on('data', (chunk) => {
      status += chunk;
    });
    return {
      child,
      signal(name) {
        const inside = Number(/"child-pid": (\d+)/.exec(status)?.[1]);
        // The sandbox dies with bubblewrap, so a signal that the program may handle goes to the group inside alone.
        const isDelivered = !status.includes('"exit-code"') && signalGroup(inside, name);
        if (name === 'SIGKILL' || !isDelivered) signalGroup(child.pid, 'SIGKILL');
      },
      hasRun: () => status.includes('"exit-code"') || child.signalCode !== null,
    };
  };
