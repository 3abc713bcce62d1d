import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { expandVariables, maskUrl, splitSources } from '../../src/config/source-urls.ts';
import { sameServer } from '../../src/systems/registry.ts';
import { parseAddress } from '../../src/transports/address.ts';
import { hivetop } from '../support/cli.ts';
import { tempDir } from '../support/processes.ts';
import { makeCertificate } from '../support/servers.ts';

// `hivetop config` connects to nothing, so these hosts need not exist.
const variable = (name) => `\${${name}}`;
const contexts = {
  prod: {
    sources: [
      `redis://:${variable('PROD_PASSWORD')}@cache.example`,
      'mqtt://ops:hunter2@bus.example?salt=hunter2&bus=b',
    ],
    readOnly: true,
    protected: true,
    thresholds: { errorPercent: 1 },
    patterns: { ok: 'DONE' },
  },
  'prod-write': { sources: 'redis://cache.example', protected: true },
  staging: { sources: 'redis://cache.example/1' },
};

function home(config, env = {}) {
  const dir = tempDir();
  mkdirSync(join(dir, 'hivetop'));
  const file = join(dir, 'hivetop/config.json');
  if (config) writeFileSync(file, JSON.stringify(config, null, 2));
  const run = (...args) => hivetop(args, { env: { XDG_CONFIG_HOME: dir, ...env } });
  const inForce = async (...args) => {
    const { code, stdout, stderr } = await run('config', '--json', ...args);
    expect([code, stderr]).toEqual([0, '']);
    return JSON.parse(stdout);
  };
  return { dir, file, run, inForce };
}

test('sources come from the first place that names any', async () => {
  const bus = tempDir();
  writeFileSync(join(bus, 'bus.config.json'), '[{ "bus_id": "b", "host": "bus.example", }] # the only one');
  const env = {
    HIVETOP_SOURCES: 'nats://a.example, nats://b.example',
    BEEKEEPER_CONFIG_DIR: bus,
    REDIS_URL: 'redis://r.example',
  };
  const config = { defaultContext: 'staging', contexts };
  const sources = async (...args) => (await home(config, env).inForce(...args)).sources;
  expect(await sources('redis://typed.example')).toEqual({
    value: ['redis://typed.example'],
    from: 'the command line',
  });
  expect((await sources('--context', 'prod-write')).value).toEqual(['redis://cache.example']);
  expect(await sources()).toEqual({ value: ['nats://a.example', 'nats://b.example'], from: 'HIVETOP_SOURCES' });
  env.HIVETOP_SOURCES = '';
  expect((await sources()).from).toBe('context staging, the default');
  config.defaultContext = undefined;
  expect((await sources()).from).toBe(join(bus, 'bus.config.json'));
  env.BEEKEEPER_CONFIG_DIR = tempDir();
  expect(await sources()).toEqual({ value: ['redis://r.example'], from: 'REDIS_URL' });
});

test('with no source, it says how to name one', async () => {
  const { code, stderr } = await home(null, { BEEKEEPER_CONFIG_DIR: tempDir() }).run('logs');
  expect(code).toBe(2);
  expect(stderr).toMatch(/no source is named.*hivetop demo/);
});

test('prints what is in force and why, with no password', async () => {
  const { run } = home(
    { version: 1, thresholds: { crashes: 7, errorPercent: 2 }, contexts },
    { PROD_PASSWORD: 'hunter2@/?a=' },
  );
  const { stdout } = await run('config', '--context', 'prod');
  expect(stdout).not.toContain('hunter2');
  expect(stdout.replace(/ +/g, ' ').split('\n')).toEqual(
    expect.arrayContaining([
      'sources redis://:***@cache.example (context prod, named by --context)',
      ' mqtt://ops:***@bus.example?salt=***&bus=b (context prod, named by --context)',
      'readOnly true (context prod)',
      'thresholds.errorPercent 1 (context prod)',
      'thresholds.crashes 7 (the config file)',
      'thresholds.loadPercent 90 (default)',
      'patterns.ok DONE (context prod)',
    ]),
  );
});

describe('a server keeps its protection', () => {
  test.each([
    [['redis://other:pw@CACHE.example:6379/0'], {}, true, true],
    [[], { HIVETOP_SOURCES: 'mqtt://bus.example:1883' }, true, true],
    [['--context', 'staging', 'redis://cache.example'], {}, true, true],
    [['--context', 'prod-write'], {}, false, true],
    [['--context', 'staging'], {}, false, false],
    [['--context', 'staging', '--read-only'], {}, true, false],
    [['redis://cache.example:6380'], {}, false, false],
  ])('%j %j', async (args, env, readOnly, isProtected) => {
    const parts = await home({ contexts }, env).inForce(...args);
    expect([parts.readOnly.value, parts.protected.value]).toEqual([readOnly, isProtected]);
  });

  test.each([
    ['redis://localhost', 'rediss://127.0.0.1:6379/0', true],
    ['redis+sentinel://a,b/main', 'redis+sentinel://b:26379/main/0', true],
    ['redis://a/1', 'redis://a/01', true],
    ['redis://a/1', 'redis://a/10', false],
    ['supervisor:///run/s.sock', 'supervisor://u:p@/run//s.sock', true],
    ['mqtt://a', 'redis://a', false],
  ])('%s and %s', (first, second, same) => expect(sameServer(first, second)).toBe(same));
});

test.each([
  [{ contexts }, ['--context', 'prdo'], /no context "prdo" in .*config.json; did you mean prod\?/],
  [{ contexts }, ['prod'], /write --context prod/],
  [{ contexts }, ['--context', 'prod'], /needs the environment variable PROD_PASSWORD/],
  [{ version: 2, novelty: 1 }, [], /config.json:2:14: "version" must be 1; a higher one needs a newer hivetop/],
  [{ defaultContext: 'stagin', contexts }, [], /:2:21: "defaultContext" must name a context; did you mean staging/],
  [{ contexts: { a: { sources: 'redis://a', readonly: true } } }, ['redis://a'], /:5:7: .*did you mean readOnly/],
  [{ contexts: { a: { sources: ['u:hunter2@a'] } } }, [], /:5:9: each item of "sources" must be a URL/],
  [{ contexts: { a: { sources: [] } } }, [], /"sources" must not be empty/],
  [{ patterns: { ok: '(' } }, [], /:3:11: "ok" holds a mistake: .*unterminated group/],
  [{ thresholds: { loadPercent: 101 } }, [], /"loadPercent" must be at most 100/],
])('mistake %#', async (config, args, message) => {
  const { code, stdout, stderr } = await home(config).run('config', ...args);
  expect([code, stdout]).toEqual([2, '']);
  expect(stderr).toMatch(message);
  expect(stderr.trim()).not.toMatch(/\n|hunter2/);
});

test('a config file named in the environment must exist', async () => {
  const { code, stderr } = await home(null, { HIVETOP_CONFIG: join(tempDir(), 'gone.json') }).run('config');
  expect([code, stderr]).toEqual([2, expect.stringContaining('gone.json: no such file')]);
});

test('TLS files lie beside the config file, give way to flags, and are checked', async () => {
  const [mine, other] = [await makeCertificate(), await makeCertificate()];
  const { dir, file, run, inForce } = home({ tls: { ca: 'ca.pem' } });
  copyFileSync(mine.ca, join(dir, 'hivetop/ca.pem'));
  expect((await inForce())['tls.ca'].value).toBe(join(dir, 'hivetop/ca.pem'));
  expect((await inForce('--ca', other.ca))['tls.ca']).toEqual({ value: other.ca, from: 'the command line' });
  expect((await run('config', '--ca', file)).stderr).toContain('is not a PEM file');
  expect((await run('config', '--cert', mine.cert)).stderr).toContain('needs both');
  expect((await run('config', '--cert', mine.cert, '--key', other.key)).stderr).toContain('mismatch');
});

test('a password from the environment arrives whole and is never printed', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'grapheme-ascii', minLength: 1 }), (password) => {
      vi.stubEnv('SECRET', password);
      const url = expandVariables(`mqtt://u:${variable('SECRET')}@h?salt=${variable('SECRET')}`, () => '');
      const address = parseAddress(url);
      expect([address.password, address.params.get('salt')]).toEqual([password, password]);
      expect(maskUrl(url)).toBe('mqtt://u:***@h?salt=***');
    }),
  );
});

test('the login of a monitor URL is masked', () => {
  expect(maskUrl('nats://h?monitor=https://ops:hunter2%40h:8222')).toBe('nats://h?monitor=***');
  expect(maskUrl('nats://h?monitor=8222')).toBe('nats://h?monitor=8222');
});

test('URLs come back whole from a list, however they are set apart', () => {
  const url = fc.constantFrom('redis://a', 'redis+cluster://a:1,b:2', 'mqtt://u:p,w@a,b?bus=c', 'supervisor:///s.sock');
  fc.assert(
    fc.property(fc.array(fc.tuple(url, fc.constantFrom(' ', ',', ', ', '\n', ' ,\r\n', '\t'))), (pairs) => {
      expect(splitSources(pairs.flat().join(''))).toEqual(pairs.map(([source]) => source));
    }),
  );
});

test('a list of sources splits at spaces and between URLs only', () => {
  const list = ' redis+cluster://a:1,b:2,mqtt://c ,\nnats://d,';
  expect(splitSources(list)).toEqual(['redis+cluster://a:1,b:2', 'mqtt://c', 'nats://d']);
});
