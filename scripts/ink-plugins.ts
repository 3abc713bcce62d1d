import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { Plugin } from 'esbuild';

/** Ink imports React's devtools only when DEV is set, and they are not installed. */
const withoutDevtools: Plugin = {
  name: 'without-devtools',
  setup(build) {
    build.onResolve({ filter: /^react-devtools-core$/ }, ({ path }) => ({ path, namespace: 'empty' }));
    build.onLoad({ filter: /./, namespace: 'empty' }, () => ({ contents: 'export default {}' }));
  },
};

const rowOutputPath = fileURLToPath(new URL('../src/ui/terminal/row-output.ts', import.meta.url));

/** Gives Ink's renderer our output buffer in place of its own. */
function resolveOutput(path: string, importer = ''): string | undefined {
  return path === './output.js' && /ink[\\/]build[\\/]renderer\.js/.test(importer) ? rowOutputPath : undefined;
}

const withRowOutput: Plugin = {
  name: 'with-row-output',
  setup(build) {
    build.onResolve({ filter: /output\.js$/ }, ({ path, importer }) => ({ path: resolveOutput(path, importer) }));
  },
};

export const inkPlugins: Plugin[] = [withoutDevtools, withRowOutput];

/** The same swap for Vitest, which must also be told to inline Ink. */
export const inkTestPlugin = {
  name: 'with-row-output',
  enforce: 'pre',
  resolveId: resolveOutput,
  // Ink's source maps name files that it does not ship, and Vite would warn of each.
  load: (path: string) => (/node_modules\/ink[\w-]*\/build\//.test(path) ? readFileSync(path, 'utf8') : undefined),
} as const;
