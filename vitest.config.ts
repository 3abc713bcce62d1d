import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.{ts,tsx}'],
    setupFiles: ['test/support/setup.ts'],
    testTimeout: 90_000,
    hookTimeout: 60_000,
    // Most tests wait on real servers, so more files than cores can run at once.
    maxWorkers: 3,
  },
});
