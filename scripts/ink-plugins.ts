import type { Plugin } from 'esbuild';

/** Ink imports React's devtools only when DEV is set, and they are not installed. */
const withoutDevtools: Plugin = {
  name: 'without-devtools',
  setup(build) {
    build.onResolve({ filter: /^react-devtools-core$/ }, ({ path }) => ({ path, namespace: 'empty' }));
    build.onLoad({ filter: /./, namespace: 'empty' }, () => ({ contents: 'export default {}' }));
  },
};

export const inkPlugins: Plugin[] = [withoutDevtools];
