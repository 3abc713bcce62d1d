import { defaultExclude, defineConfig } from 'vitest/config';
import { inkTestPlugin } from './scripts/ink-plugins.ts';

const inVirtualMachine = 'test/**/*.vm.test.ts';

const shared = {
  setupFiles: ['test/support/setup.ts'],
  server: { deps: { inline: ['ink', 'ink-testing-library'] } },
};

export default defineConfig({
  test: {
    globalSetup: ['test/support/build.ts'],
    projects: [
      {
        // The views are tested on the renderer that ships.
        plugins: [inkTestPlugin],
        test: {
          ...shared,
          name: 'local',
          include: ['test/**/*.test.{ts,tsx}'],
          exclude: [...defaultExclude, inVirtualMachine],
          testTimeout: 90_000,
          hookTimeout: 60_000,
          // Most tests wait on real servers, so more files than cores can run at once.
          maxWorkers: 3,
        },
      },
      {
        plugins: [inkTestPlugin],
        test: {
          ...shared,
          name: 'vm',
          include: [inVirtualMachine],
          globalSetup: ['test/test-host/boot.ts'],
          testTimeout: 300_000,
          hookTimeout: 300_000,
          // Emulation needs the cores to itself.
          sequence: { groupOrder: 1 },
          maxWorkers: 1,
        },
      },
    ],
  },
});
