import { resolve } from 'node:path';
import type { Plugin } from 'esbuild';

/**
 * esbuild makes a chunk for each set of lazy files that share some code, even where that code is loaded at the start
 * anyway, and Node pays for every chunk. So each lazy file is made to import `loadedFirst`, which then is one chunk.
 */
export function sharedChunk(loadedFirst: string): Plugin {
  return {
    name: 'shared-chunk',
    setup(build) {
      build.onResolve({ filter: /^\..*\.ts$/ }, ({ kind, path, resolveDir }) =>
        kind === 'dynamic-import' ? { path: resolve(resolveDir, path), namespace: 'lazy' } : undefined,
      );
      build.onLoad({ filter: /./, namespace: 'lazy' }, ({ path }) => ({
        contents: `import ${JSON.stringify(resolve(loadedFirst))}; export * from ${JSON.stringify(path)};`,
        resolveDir: '.',
      }));
    },
  };
}
