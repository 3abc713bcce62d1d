// Debian's sshd on a loopback port, with throwaway keys and a throwaway ssh config.
import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { ProcessList } from '../../src/process/process-list.ts';
import { processTable } from '../../src/process/process-table.ts';
import { freePort, startServer, tempDir } from './processes.ts';

const realSsh = execFileSync('sh', ['-c', 'command -v ssh'], { encoding: 'utf8' }).trim();

let client;

/** Puts an `ssh` on this test file's PATH that reads only the throwaway config. ssh finds the real one by the account, not by HOME. */
export function sshClient() {
  if (client) return client;
  const dir = tempDir();
  const config = join(dir, 'config');
  writeFileSync(config, '');
  writeFileSync(join(dir, 'ssh'), `#!/bin/sh\nexec ${realSsh} -F ${config} "$@"\n`, { mode: 0o755 });
  process.env.PATH = `${dir}:${process.env.PATH}`;
  client = {
    config,
    /** Adds a Host entry, and gives its name. */
    addHost(name, settings) {
      const lines = Object.entries(settings).map(([key, value]) => `  ${key} ${value}\n`);
      appendFileSync(config, `Host ${name}\n${lines.join('')}`);
      return name;
    },
    include: (file) => appendFileSync(config, `Host *\nInclude ${file}\n`),
  };
  return client;
}

export function makeKey(path, passphrase = '') {
  execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', passphrase, '-f', path]);
  return readFileSync(`${path}.pub`, 'utf8');
}

let hosts = 0;

/**
 * `settings` are further lines of sshd's config, and `env` is added to each login's. `host` is its name in the ssh
 * config, and `alias` makes another.
 */
export async function startSshd(settings = [], env = {}) {
  const dir = tempDir();
  const port = await freePort();
  const hostKey = makeKey(join(dir, 'host'));
  writeFileSync(join(dir, 'authorized'), makeKey(join(dir, 'key')));
  writeFileSync(join(dir, 'known'), `test-server ${hostKey}`);
  const config = [
    ...settings,
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey ${dir}/host`,
    `AuthorizedKeysFile ${dir}/authorized`,
    'LogLevel DEBUG1',
    'PidFile none',
    'StrictModes no',
    'UsePAM no',
    'PasswordAuthentication no',
    'KbdInteractiveAuthentication no',
    'PermitUserRC no',
    ['SetEnv', ...Object.entries({ HOME: dir, ...env }).map(([name, value]) => `"${name}=${value}"`)].join(' '),
  ];
  writeFileSync(join(dir, 'sshd'), config.join('\n'));
  // As root it needs this folder, which only its service would make.
  if (process.getuid() === 0) mkdirSync('/run/sshd', { recursive: true, mode: 0o755 });
  const server = await startServer('/usr/sbin/sshd', ['-D', '-e', '-f', join(dir, 'sshd')], port);
  const alias = (changes = {}) =>
    sshClient().addHost(`app-${++hosts}`, {
      HostName: '127.0.0.1',
      Port: port,
      User: userInfo().username,
      IdentityFile: join(dir, 'key'),
      IdentitiesOnly: 'yes',
      IdentityAgent: 'none',
      HostKeyAlias: 'test-server',
      UserKnownHostsFile: join(dir, 'known'),
      GlobalKnownHostsFile: '/dev/null',
      ...changes,
    });
  return Object.assign(server, {
    home: dir,
    host: alias(),
    alias,
    logins: () => server.process.stderr.match(/^Accepted publickey /gm)?.length ?? 0,
    /** The ports that it has been asked to connect to. */
    forwardedPorts: () =>
      Array.from(server.process.stderr.matchAll(/direct_tcpip: .* target \S+ port (\d+)/g), ([, to]) => Number(to)),
    authorize: (publicKey) => appendFileSync(join(dir, 'authorized'), publicKey),
  });
}

/** The pids of this machine's processes whose command line holds `text`. */
export function processesWith(text) {
  const table = processTable();
  return table.pids().filter((pid) => table.command(pid).includes(text));
}

/** Every process that the server has started, which is what a login leaves there. */
export function processesUnder(server) {
  return new ProcessList().descendantsOf(server.process.pid).map(({ pid }) => pid);
}
