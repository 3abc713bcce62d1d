import { resolve } from 'node:path';
import type { Plugin } from 'esbuild';

/** For the lazy files whose path matches: files that are loaded by then, or that are too small for a chunk each. */
export type SharedFiles = readonly (readonly [lazyFiles: RegExp, files: readonly string[]])[];

/**
 * esbuild makes a chunk for each set of lazy files that share some code, even where that code is loaded by then
 * anyway, and Node pays for every chunk. So each lazy file is made to import the shared files, which then are one.
 */
export function sharedChunks(shared: SharedFiles): Plugin {
  return {
    name: 'shared-chunks',
    setup(build) {
      build.onResolve({ filter: /^\..*\.ts$/ }, ({ kind, path, resolveDir }) =>
        kind === 'dynamic-import' ? { path: resolve(resolveDir, path), namespace: 'lazy' } : undefined,
      );
      build.onLoad({ filter: /./, namespace: 'lazy' }, ({ path }) => {
        const files = shared.flatMap(([lazyFiles, files]) => (lazyFiles.test(path) ? files : []));
        const imports = files.map((file) => `import ${JSON.stringify(resolve('src', file))};`);
        return { contents: `${imports.join('')} export * from ${JSON.stringify(path)};`, resolveDir: '.' };
      });
    },
  };
}
