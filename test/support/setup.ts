import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll } from 'vitest';
import { stopAll } from './processes.ts';

// FUZZ_RUNS turns the quick, seeded property tests into a long run with a fresh seed.
const { FUZZ_RUNS } = process.env;
fc.configureGlobal(FUZZ_RUNS ? { numRuns: Number(FUZZ_RUNS) } : { seed: 20270102, numRuns: 200 });

// No test may see the developer's own config or sources, or write to their audit file.
const home = mkdtempSync(join(tmpdir(), 'hivetop-home-'));
Object.assign(process.env, { HOME: home, XDG_CONFIG_HOME: join(home, 'config'), XDG_STATE_HOME: join(home, 'state') });
for (const name of ['HIVETOP_SOURCES', 'REDIS_URL', 'BEEKEEPER_CONFIG_DIR']) delete process.env[name];

afterAll(async () => {
  await stopAll();
  rmSync(home, { recursive: true, force: true });
});
