import fc from 'fast-check';
import { afterAll } from 'vitest';
import { isolateHome } from './home.ts';
import { stopAll } from './processes.ts';

// FUZZ_RUNS turns the quick, seeded property tests into a long run with a fresh seed.
const { FUZZ_RUNS } = process.env;
fc.configureGlobal(FUZZ_RUNS ? { numRuns: Number(FUZZ_RUNS) } : { seed: 20270102, numRuns: 200 });

isolateHome();
afterAll(stopAll);
