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

const terminalFolder = fileURLToPath(new URL('../src/ui/terminal/', import.meta.url));

const standIns: Readonly<Record<string, string>> = {
  'string-width': 'cells.ts',
  '@alcalzone/ansi-tokenize': 'styled-chars.ts',
};

/** These two packages take nine tenths of Ink's time for a frame. The stand-ins rely on how Ink 6.8 calls them. */
const withFastText: Plugin = {
  name: 'with-fast-text',
  setup(build) {
    build.onResolve({ filter: /^(string-width|@alcalzone\/ansi-tokenize)$/ }, ({ path, importer }) =>
      importer.includes('node_modules') && !importer.includes(terminalFolder)
        ? { path: terminalFolder + standIns[path] }
        : undefined,
    );
  },
};

export const inkPlugins: Plugin[] = [withoutDevtools, withFastText];
