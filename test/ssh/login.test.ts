import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { readProcess } from '../../src/process/processes.ts';
import { hivetop, startHivetop, topJson } from '../support/cli.ts';
import { eventually, freePort, onCleanup, start, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { makeKey, processesUnder, processesWith, startSshd } from '../support/sshd.ts';
import { openHivetop } from '../support/terminal.ts';

let sshd, redis, log;

beforeAll(async () => {
  [sshd, redis] = await Promise.all([startSshd(), startRedis()]);
  log = join(tempDir(), 'app.log');
  writeFileSync(log, 'first line\n');
});

/** Gives the one line that a failing `top` prints. */
async function failure(args, options) {
  const { code, stdout, stderr } = await hivetop(['top', '--json', ...args], options);
  expect([stdout, stderr.trimEnd().split('\n').length], stderr).toEqual(['', 1]);
  return `${code} ${stderr.trim()}`;
}

function emptyFile(name = 'known') {
  const path = join(tempDir(), name);
  writeFileSync(path, '');
  return path;
}

describe('a failure is one line with the reason', () => {
  const through = (host) => [redis.url, '--ssh', host];

  test('ssh is missing', async () => {
    expect(await failure(through(sshd.host), { env: { PATH: tempDir() } })).toMatch(/^3 .*ssh is not installed/);
  });

  test('the host key is unknown, or has changed', async () => {
    const unknown = emptyFile();
    expect(await failure(through(sshd.alias({ UserKnownHostsFile: unknown })))).toMatch(
      /^3 .*ssh=app-\d+: ssh: Host key verification failed; the host key is not known/,
    );
    writeFileSync(unknown, `test-server ${makeKey(join(tempDir(), 'other'))}`);
    expect(await failure(through(sshd.alias({ UserKnownHostsFile: unknown })))).toMatch(/^3 .*has changed/);
  });

  test('the key is not allowed in, and is tried only once for all sources', async () => {
    const key = join(tempDir(), 'stranger');
    makeKey(key);
    const tries = () => sshd.process.stderr.match(/^Connection from/gm).length;
    const before = tries();
    const said = await failure([`file://${log}`, ...through(sshd.alias({ IdentityFile: key }))]);
    expect(said).toMatch(/^3 .*Permission denied \(publickey\)/);
    expect(tries() - before).toBe(1);
  });

  test('no SSH server listens, or it is silent', async () => {
    expect(await failure(through(sshd.alias({ Port: await freePort() })))).toMatch(/^3 .*ssh: .*Connection refused/);
    const port = await freePort();
    const silent = createServer((socket) => socket.on('error', () => {})).listen(port, '127.0.0.1');
    onCleanup(() => silent.close());
    expect(await failure(through(sshd.alias({ Port: port })))).toMatch(/^3 .*ssh: .*timed out/);
  });

  test('nothing listens at the far end', async () => {
    const port = await freePort();
    for (const scheme of ['redis', 'mqtt', 'nats', 'beanstalk', 'supervisor']) {
      expect(await failure([`${scheme}://127.0.0.1:${port}?ssh=${sshd.host}`])).toMatch(
        /^3 .*ssh: connect failed: Connection refused; is the server running on that port\?$/,
      );
    }
    expect(await failure([`redis://${tempDir()}/redis.sock?ssh=${sshd.host}`])).toMatch(/^3 .*no such file/);
  });

  test('the server allows no forwarding, and files are still read', async () => {
    const { host } = await startSshd(['AllowTcpForwarding no']);
    expect(await failure(through(host))).toMatch(/^3 .*administratively prohibited.*AllowTcpForwarding/);
    expect((await hivetop(['logs', `file://${log}`, '--ssh', host])).stdout).toContain('first line');
  });

  test.concurrent.each([
    ['ForceCommand /usr/sbin/nologin', /no shell \(This account is currently not available\)/],
    ['ForceCommand cat >/dev/null', /no shell \(no command was answered in 15 s\)/],
    ['MaxSessions 0', /no shell/],
  ])('with %s, ports are reached and files are not', async (setting, reason) => {
    const { host } = await startSshd([setting]);
    const [{ sources }, said] = await Promise.all([
      topJson(...through(host)),
      failure([`file://${log}`, '--ssh', host]),
    ]);
    expect(sources).toMatchObject([{ state: 'connected' }]);
    expect(said).toMatch(reason);
  });

  test('a destination that could pass for an option or a command never reaches ssh', async () => {
    const proof = join(tempDir(), 'ran');
    for (const name of [`-oProxyCommand=touch ${proof}`, '-V', 'me@-V', `a;touch ${proof}`, '$(id)', 'a b']) {
      expect(await failure([redis.url, `--ssh=${name}`])).toMatch(/^2 .*is not an SSH destination/);
      expect(await failure([`${redis.url}?ssh=${encodeURIComponent(name)}`])).toMatch(/^2 .*is not an SSH destination/);
    }
    expect(await failure([redis.url, '--ssh', `me:hunter2@${sshd.host}`])).not.toContain('hunter2');
    expect(existsSync(proof)).toBe(false);
  });
});

test("one login serves many sources, whatever the user's config and start-up files do", async () => {
  const own = await startSshd();
  for (const name of ['.bashrc', '.zshenv']) writeFileSync(join(own.home, name), 'echo Welcome; echo Hello >&2\n');
  const host = own.alias({
    ControlMaster: 'auto',
    ControlPath: join(own.home, 'theirs'),
    ControlPersist: 'yes',
    RequestTTY: 'force',
    RemoteCommand: 'tmux attach',
    LocalForward: `127.0.0.1:${redis.port} 127.0.0.1:${redis.port}`,
    ExitOnForwardFailure: 'yes',
  });
  const files = Array.from({ length: 14 }, (_, at) => `file://${log}?service=app${at}`);
  const { sources } = await topJson(redis.url, ...files, '--ssh', host);
  expect(sources.map(({ state }) => state)).toEqual(Array(15).fill('connected'));
  expect([own.logins(), existsSync(join(own.home, 'theirs'))]).toEqual([1, false]);
});

test('a key that only the agent can use lets us in, and the agent is not passed on', async () => {
  const [own, folder] = [await startSshd(), tempDir()];
  const [key, socket] = [join(folder, 'key'), join(folder, 'agent')];
  own.authorize(makeKey(key));
  start('ssh-agent', ['-D', '-a', socket]);
  await eventually(() => existsSync(socket));
  execFileSync('ssh-add', ['-q', key], { env: { ...process.env, SSH_AUTH_SOCK: socket } });
  rmSync(key);
  const host = own.alias({ IdentityFile: `${key}.pub`, IdentityAgent: 'SSH_AUTH_SOCK', ForwardAgent: 'yes' });
  const { stdout, stderr } = await hivetop(['logs', `file://${log}`, '--ssh', host], {
    env: { SSH_AUTH_SOCK: socket },
  });
  expect(stdout, stderr).toContain('first line');
  expect(own.process.stderr).not.toContain('auth-agent-req');
});

test('a busy host, whose shell is slow to start, is waited for', async () => {
  const { host } = await startSshd(['ForceCommand sleep 6; exec sh -c "$SSH_ORIGINAL_COMMAND"']);
  const { stdout, stderr } = await hivetop(['logs', `file://${log}`, '--ssh', host]);
  expect(stdout, stderr).toContain('first line');
});

test('a jump host is gone through', async () => {
  const jump = await startSshd();
  const { sources } = await topJson(`${redis.url}?ssh=${sshd.alias({ ProxyJump: jump.host })}`);
  expect([sources[0].state, jump.forwardedPorts()]).toEqual(['connected', [sshd.port]]);
});

test.each(['SIGINT', 'SIGKILL'])('nothing is left here or there after %s to its process group', async (signal) => {
  const [own, temporary] = [await startSshd(), tempDir()];
  const run = startHivetop(['logs', '-f', `file://${log}`, redis.url, '--ssh', own.host], {
    env: { TMPDIR: temporary },
  });
  await eventually(() => run.stdout.includes('first line'));
  const started = [...processesUnder(own), ...processesWith(temporary)];
  expect([readdirSync(temporary).length, started.length > 4]).toEqual([1, true]);
  expect(statSync(join(temporary, readdirSync(temporary)[0])).mode & 0o777).toBe(0o700);
  process.kill(-run.pid, signal);
  await eventually(() => started.every((pid) => !readProcess(pid)) && readdirSync(temporary).length === 0);
});

test('a host key and a passphrase are asked for before the screen opens', async () => {
  const key = join(tempDir(), 'locked');
  sshd.authorize(makeKey(key, 'open sesame'));
  const host = sshd.alias({ IdentityFile: key, UserKnownHostsFile: emptyFile() });
  const temporary = tempDir();
  const terminal = openHivetop([`file://${log}`, '--ssh', host], { env: { TMPDIR: temporary } });
  await terminal.waitFor('Are you sure you want to continue');
  terminal.child.write('yes\r');
  await terminal.waitFor('Enter passphrase');
  terminal.child.write('open sesame\r');
  await eventually(() => terminal.emulator.buffer.active.type === 'alternate');
  await terminal.waitFor(/\bapp\s/);
  await terminal.press('q');
  expect([await terminal.exited, terminal.output.includes('sesame'), readdirSync(temporary)]).toEqual([0, false, []]);
});
