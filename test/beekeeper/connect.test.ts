import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { findBusSources } from '../../src/systems/jobs/beekeeper/bus-config.ts';
import { findConfigFile } from '../../src/systems/jobs/beekeeper/config-files.ts';
import { parseAddress } from '../../src/transports/address.ts';
import { beekeeperName, busUrl, password, startBeekeeper } from '../support/beekeeper.ts';
import { hivetop, startHivetop, topJson } from '../support/cli.ts';
import { eventually, freePort, tempDir } from '../support/processes.ts';
import { makeCertificate } from '../support/servers.ts';
import { cart } from './helpers.ts';

function configDir(files, dir = tempDir()) {
  mkdirSync(dir, { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  return dir;
}

describe(`connecting, to ${beekeeperName}`, () => {
  const ports = {};
  let app;
  let tls;
  beforeAll(async () => {
    tls = await makeCertificate();
    for (const name of ['mqtts', 'ws', 'wss', 'mutual', 'closed']) ports[name] = await freePort();
    const secure = `certfile ${tls.cert}\nkeyfile ${tls.key}`;
    const webSockets = 'protocol websockets\nsocket_domain ipv4';
    const kinds = {
      mqtts: secure,
      ws: webSockets,
      wss: `${webSockets}\n${secure}`,
      mutual: `${secure}\ncafile ${tls.ca}\nrequire_certificate true`,
    };
    const listeners = Object.entries(kinds).map(([name, lines]) => `listener ${ports[name]} 127.0.0.1\n${lines}`);
    app = await startBeekeeper({ main: { [cart]: 1 } }, { listeners: listeners.join('\n') });
  });
  const over = (scheme, port = ports[scheme]) => busUrl(port, { scheme });

  test.each([
    ['TLS', () => [over('mqtts'), '--ca', tls.ca]],
    [
      'TLS with a client certificate',
      () => [over('mqtts', ports.mutual), '--ca', tls.ca, '--cert', tls.cert, '--key', tls.key],
    ],
    ['TLS with --insecure', () => [over('mqtts'), '--insecure']],
    ['WebSockets with --insecure', () => [over('wss'), '--insecure']],
    ['WebSockets', () => [over('ws')]],
    ['WebSockets with TLS and a path', () => [over('wss').replace('?', '/mqtt?'), '--ca', tls.ca]],
    ['a host list whose first member is down', () => [app.url.replace('@', `@127.0.0.1:${ports.closed},`)]],
    ['a salt in place of the bus id', () => [app.url.replace('bus=', 'salt=')]],
  ])('works over %s', async (_, args) => {
    expect((await topJson(...args())).services.map(({ name }) => name)).toContain(cart);
  });

  test.each(['mqtts', 'wss'])('follows a flood of logs over %s', async (scheme) => {
    const follow = startHivetop(['logs', '-f', over(scheme), '--ca', tls.ca]);
    await eventually(() => follow.stderr.includes('no history'));
    await app.flood(3000, 3000).exited;
    await eventually(() => follow.stdout.match(/entry \d/g).length === 3000);
    await follow.kill();
  });

  test.each([
    ['no broker', () => [busUrl(ports.closed)], 3, 'connection refused'],
    ['a wrong password', () => [app.url.replace('def', 'abc')], 3, 'refused the user name or password'],
    ['no password', () => [app.url.replace(/backend:.*@/, '')], 3, 'wants a user name and password'],
    ['a wrong salt', () => [`${app.url}&salt=pepper`], 3, 'refused the token'],
    [
      'a status request that nobody answers',
      () => [app.url.replace('role=backend', 'role=other')],
      3,
      'no supervisor answers',
    ],
    ['an unknown certificate', () => [over('mqtts')], 3, 'not trusted'],
    ['an unknown certificate on WebSockets', () => [over('wss')], 3, 'not trusted'],
    ['a missing client certificate', () => [over('mqtts', ports.mutual), '--ca', tls.ca], 3, 'client certificate'],
    ['plain MQTT to a TLS port', () => [over('mqtt', ports.mqtts)], 3, 'is mqtt:// right for that port'],
    ['TLS to a plain port', () => [over('mqtts', app.brokers[0].port)], 3, 'is mqtts:// right for that port'],
    ['a mistyped parameter', () => [`${app.url}&rol=x`], 2, 'did you mean role'],
    ['a wildcard as the role', () => [app.url.replace('role=backend', 'role=%23')], 2, 'may hold only'],
    ['a path', () => [app.url.replace('?', '/backend?')], 2, 'has no path'],
    ['no host', () => ['mqtt://'], 2, 'names no host'],
  ])('%s gets one line of its own', async (_, args, exitCode, cause) => {
    const { code, stdout, stderr } = await hivetop(['top', '--json', ...args()]);
    expect([code, stdout, stderr.trimEnd().split('\n')]).toEqual([exitCode, '', [expect.stringContaining(cause)]]);
    expect(stderr).not.toMatch(/456#|456%23|\/456|%2F456|pepper/);
  });

  test("the manual's least ACL is enough to watch, and a restart under it says what it lacks", async () => {
    const url = app.url.replace('backend:', 'hivetop:');
    const before = await app.pids(cart);
    const [check, logs, restart] = await Promise.all([
      hivetop(['check', url]),
      hivetop(['logs', url]),
      hivetop(['restart', url, '-c', cart, '--yes', '--allow-downtime', '--timeout', '5']),
    ]);
    expect([check.code, logs.code, restart.code]).toEqual([0, 0, 1]);
    expect(restart.stdout).toContain(
      'ACL does not let this user write to msg/backend/_bkpr/supervisor/restart_workers',
    );
    await eventually(async () => String(await app.pids(cart)) === String(before), 2000);
  });

  test('a bad pool.config.json is told of, and the pool is still shown', async () => {
    const env = { BEEKEEPER_CONFIG_DIR: configDir({ 'pool.config.json': '[{' }) };
    const { code, stdout, stderr } = await hivetop(['top', '-b', app.url], { env });
    expect([code, stdout, stderr]).toEqual([
      0,
      expect.stringContaining(cart),
      expect.stringContaining('pool.config.json:1'),
    ]);
  });
});

describe('bus.config.json', () => {
  afterEach(() => vi.unstubAllEnvs());
  function sourcesOf(text) {
    vi.stubEnv('BEEKEEPER_CONFIG_DIR', configDir({ 'bus.config.json': text }));
    return findBusSources().then(({ urls }) => urls);
  }

  test("gives the default bus and the rest of its group, from Beekeeper's relaxed JSON", async () => {
    const sources = await sourcesOf(`\ufeff# buses\r\n[
      { "bus_id": "b-2", "bus_role": "b", "host": ["x", "::1"], "tls": 1, "auth_salt": "a&b", },
      { "bus_id": "b-1", "bus_role": "b", "port": "1884", "username": "u", "password": "${password}", "default": true },
      { "bus_id": "front", "default": "0" }, # not of the group
    ]`);
    expect(sources).toEqual([
      'mqtt://u:def%2F456%23x@localhost:1884?bus=b-1&role=b',
      'mqtts://x:8883,[::1]:8883?bus=b-2&role=b&salt=a%26b',
    ]);
    expect(parseAddress(sources[0]).password).toBe(password);
  });

  test("the system's folder comes before the user's, as for Beekeeper's own tools", () => {
    vi.stubEnv('HOME', tempDir());
    configDir({ 'bus.config.json': '[]' }, join(process.env.HOME, '.config/beekeeper'));
    const system = configDir({ 'bus.config.json': '[]' });
    expect(findConfigFile('bus.config.json', system)).toBe(join(system, 'bus.config.json'));
  });

  test('only the first folder that exists is looked in', async () => {
    vi.stubEnv('HOME', tempDir());
    configDir({ 'bus.config.json': '[{"bus_id": "home"}]' }, join(process.env.HOME, '.config/beekeeper'));
    vi.stubEnv('BEEKEEPER_CONFIG_DIR', join(tempDir(), 'missing'));
    expect((await findBusSources()).urls).toEqual(['mqtt://localhost:1883?bus=home&role=home']);
    vi.stubEnv('BEEKEEPER_CONFIG_DIR', tempDir());
    expect(await findBusSources()).toBeNull();
  });

  test.each([
    ['[{"bus_id": "a"}, {"bus_id": "b"}]', /mark one bus \(a, b\) with "default"/],
    ['[]', /names no bus/],
    ['[{"bus_id": "a", "port": 70000}]', /:1:\d+: .*port.* must be from 1 to 65535/],
    ['[{"host": "a"}]', /bus_id/],
    ['[{"bus_id": "a", "password": secret}]', /^(?!.*secret).*:1:30/],
  ])('%s is refused', (text, message) => expect(sourcesOf(text)).rejects.toThrow(message));
});
