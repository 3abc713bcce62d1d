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

const withRowOutput: Plugin = {
  name: 'with-row-output',
  setup(build) {
    const path = fileURLToPath(new URL('../src/ui/terminal/row-output.ts', import.meta.url));
    build.onResolve({ filter: /^\.\/output\.js$/ }, ({ importer }) =>
      /ink[\\/]build[\\/]renderer\.js$/.test(importer) ? { path } : undefined,
    );
  },
};

export const inkPlugins: Plugin[] = [withoutDevtools, withRowOutput];
