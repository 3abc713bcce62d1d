import { defineConfig } from 'vitest/config';
import { inkTestPlugin } from './scripts/ink-plugins.ts';

export default defineConfig({
  // The views are tested on the renderer that ships.
  plugins: [inkTestPlugin],
  test: {
    include: ['test/**/*.test.{ts,tsx}'],
    globalSetup: ['test/support/build.ts'],
    setupFiles: ['test/support/setup.ts'],
    server: { deps: { inline: ['ink', 'ink-testing-library'] } },
    testTimeout: 90_000,
    hookTimeout: 60_000,
    // Most tests wait on real servers, so more files than cores can run at once.
    maxWorkers: 3,
  },
});
