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

const withWholeRows: Plugin = {
  name: 'with-whole-rows',
  setup(build) {
    const path = fileURLToPath(new URL('../src/ui/terminal/whole-rows.ts', import.meta.url));
    build.onResolve({ filter: /^@alcalzone\/ansi-tokenize$/ }, () => ({ path }));
  },
};

export const inkPlugins: Plugin[] = [withoutDevtools, withWholeRows];
