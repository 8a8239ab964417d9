// The sandbox on macOS, which has no network or folders of its own: it only refuses.
import { type ChildProcessWithoutNullStreams, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { signalGroup } from '../../../lib/process-group.ts';
import { isLocalhost } from './addresses.ts';
import { type FileRules, fileRules } from './files.ts';
import type { Sandbox } from './launch.ts';
import { Network } from './network.ts';
import { realPath } from './paths.ts';
import { createProxy, proxyVariables } from './proxy.ts';

const SANDBOX_EXEC = '/usr/bin/sandbox-exec';

/** Users and groups, logs, certificates and the keychain. None of them starts a program. */
const SERVICES = [
  'com.apple.system.opendirectoryd.libinfo',
  'com.apple.system.opendirectoryd.membership',
  'com.apple.system.logger',
  'com.apple.logd',
  'com.apple.bsd.dirhelper',
  'com.apple.trustd.agent',
  'com.apple.SecurityServer',
];
/** Not `kern.proc`, under which other processes' variables are. */
const SYSCTLS = [
  'hw.',
  'machdep.cpu.',
  'vm.',
  'kern.os',
  'kern.version',
  'kern.hostname',
  'kern.max',
  'kern.argmax',
  'kern.usrstack',
];

/** Ends the whole group when the worker's end of descriptor 3 closes. */
const END_WITH_WORKER = '(trap "" TERM; read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-';

const each = (filter: string, values: string[]): string =>
  values.map((value) => `(${filter} "${value.replace(/["\\]/g, '\\$&')}")`).join(' ');

/** Of two rules that match, the later one holds. */
function profileOf({ hidden, own, settings }: FileRules, temporary: string, ports: number[]): string {
  // Such as ~/.claude.json, and the draft that is renamed to it.
  const beside = settings.map((path) => join(dirname(path), `${basename(path)}.json`));
  const loopback = ports.map((port) => `localhost:${port}`);
  return `(version 1)
(deny default)
(deny process-info* sysctl-read)
(allow process-exec process-fork file-read* pseudo-tty ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read ${each('sysctl-name-prefix', SYSCTLS)})
(allow mach-lookup ${each('global-name', SERVICES)})
(allow file-write* file-ioctl (literal "/dev/null") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-write* ${each('subpath', [temporary, ...own, ...settings])} ${each('prefix', beside)})
(allow network-outbound ${each('remote ip', loopback)})
(deny file-read* file-write* (prefix "/dev/ttys") ${each('subpath', hidden)})`;
}

const sandbox: Sandbox = async (command, granted, backstage) => {
  const network = new Network(command, granted, backstage);
  const named = await Promise.all(network.named.map(async (each) => ((await network.judge(each)) ? [each] : [])));
  const direct = [network.gateway, ...named.flat()].filter(({ host }) => isLocalhost(host)).map(({ port }) => port);
  const temporary = realPath(await mkdtemp(join(tmpdir(), 'stagecue-run-')));
  const proxy = createProxy(network).listen({ host: '127.0.0.1', port: 0, signal: network.ended });
  await once(proxy, 'listening');
  const { port } = proxy.address() as AddressInfo;
  const profile = profileOf(fileRules(command, granted, backstage), temporary, [port, ...direct]);
  const line = ['-c', END_WITH_WORKER, 'sh', SANDBOX_EXEC, '-p', profile, command.program, ...command.args];
  const child = spawn('/bin/sh', line, {
    cwd: command.cwd,
    env: { ...command.env, ...proxyVariables(port), TMPDIR: temporary },
    detached: true,
    stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
  }) as ChildProcessWithoutNullStreams;
  child.once('exit', () => child.stdio[3]?.destroy());
  child.once('close', () => {
    network.end();
    rm(temporary, { recursive: true, force: true }).catch(() => {});
  });
  return { child, signal: (name) => signalGroup(child.pid, name), hasRun: () => true };
};

export async function findSeatbelt(): Promise<Sandbox> {
  const profile = profileOf({ hidden: [], own: [], borrowed: [], settings: [] }, realPath(tmpdir()), [1]);
  await promisify(execFile)(SANDBOX_EXEC, ['-p', profile, '/usr/bin/true']).catch(({ stderr, code }) => {
    const cause = String(stderr?.trim() || code).split('\n')[0];
    throw new Error(`The sandbox cannot start (${cause}). Run Stagecue outside any other sandbox`);
  });
  return sandbox;
}
