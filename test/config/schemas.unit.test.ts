import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { readConfig } from '../../src/config/config-file.ts';
import { maskUrl } from '../../src/config/source-urls.ts';
import { UsageError } from '../../src/errors.ts';
import { busOf } from '../../src/protocols/beekeeper/bus.ts';
import { readPoolFile } from '../../src/runner/pool-file.ts';
import { findBusSources } from '../../src/systems/jobs/beekeeper/bus-config.ts';
import { readPools } from '../../src/systems/jobs/beekeeper/config-schema.ts';
import { parseAddress } from '../../src/transports/address.ts';
import { tempDir } from '../support/processes.ts';

const folder = tempDir();
const junk = fc.jsonValue({ maxDepth: 1, stringUnit: 'binary-ascii' });
const or = (sound) => fc.oneof({ arbitrary: sound, weight: 12 }, { arbitrary: junk, weight: 1 });
const oneOf = (...values) => or(fc.constantFrom(...values));
const some = (fields, ...requiredKeys) => or(fc.record(fields, { requiredKeys }));
const named = (value) => {
  const name = fc.constantFrom('a', 'b', 'é', 'toString', 'constructor', 'prototype', '__proto__');
  return or(fc.oneof(fc.dictionary(name, value, { maxKeys: 2 }), fc.array(value, { maxLength: 1 })));
};

/** Any such file is refused in one line that names it, or is read as `check` expects. */
function holds(name, contents, read, check) {
  const file = join(folder, name);
  return fc.assert(
    fc.asyncProperty(contents, async (content) => {
      const json = JSON.stringify(content);
      writeFileSync(file, json);
      await read(file).then(
        (result) => check(result, JSON.parse(json)),
        (error) => {
          expect(error).toBeInstanceOf(UsageError);
          expect(error.message).toMatch(/\.json:\P{Cc}+$/u);
        },
      );
    }),
  );
}

test('a config file that is accepted keeps every context and its protection', () => {
  const context = some(
    {
      sources: oneOf('redis://a', ['mqtt://b', 'nats://c']),
      readOnly: oneOf(true, false),
      patterns: some({ ok: oneOf('done', '(') }),
      thresholds: some({ errorPercent: oneOf(1, 101), memoryMiB: oneOf(null, 5) }),
    },
    'sources',
  );
  const config = some({ version: oneOf(1), defaultContext: oneOf('a', 'toString'), contexts: named(context) });
  const protection = (contexts) => Object.entries(contexts).map(([name, { readOnly }]) => [name, readOnly]);
  return holds('config.json', config, readConfig, ({ contexts }, written) => {
    expect(protection(contexts)).toEqual(protection({ ...written.contexts }));
    expect(Object.keys(contexts)).not.toContain('0');
  });
});

test('a pool file that is accepted keeps every service, and each can be started', () => {
  const service = some(
    {
      command: oneOf('true', ['sleep', '1']),
      count: oneOf(0, 2, 1000),
      env: named(oneOf('x', 1, true)),
      signal: oneOf('term', 'SIGINT'),
      ok: oneOf('done'),
      queue: oneOf('q', ['q', 'r']),
    },
    'command',
  );
  return holds('pool.json', some({ services: named(service) }, 'services'), readPoolFile, ({ services }, written) => {
    expect(services.map(({ name }) => name)).toEqual(Object.keys(written.services));
    for (const { name, command, count, env } of services) {
      expect(Object.keys({ ...env })).toEqual(Object.keys({ ...written.services[name].env }));
      expect(command[0] !== '' && Number.isInteger(count) && count >= 0 && count <= 1000).toBe(true);
    }
  });
});

test('a bus.config.json that is accepted gives URLs with its login', () => {
  vi.stubEnv('BEEKEEPER_CONFIG_DIR', folder);
  const text = or(fc.string({ unit: 'grapheme' }));
  const bus = some(
    {
      bus_id: oneOf('a', 1),
      host: oneOf('h', '::1', ['h', 'i']),
      port: oneOf(1883, '1883'),
      tls: junk,
      username: text,
      password: text,
      auth_salt: text,
    },
    'bus_id',
  );
  return holds('bus.config.json', fc.tuple(bus), findBusSources, ({ urls: [url] }, [written]) => {
    const address = parseAddress(url);
    expect(busOf(address).id).toBe(String(written.bus_id));
    if (written.username && written.password) expect(address.password).toBe(String(written.password));
    expect(maskUrl(url)).not.toMatch(/\p{Cc}/u);
  });
});

test("Beekeeper's pool.config.json, where accepted, gives whole counts", () => {
  const workers = named(some({ worker_count: oneOf(1, '2', null) }));
  const pool = some({ pool_id: oneOf('a', 1), bus_id: oneOf('b'), workers }, 'pool_id', 'bus_id');
  return holds('pool.config.json', fc.array(pool, { maxLength: 2 }), readPools, (pools) => {
    const counts = pools.flatMap((plan) => Object.values(plan.workers).map(({ worker_count }) => worker_count ?? 0));
    expect(counts.filter((count) => !(Number.isInteger(count) && count >= 0))).toEqual([]);
  });
});
