import { readFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import type { Plugin } from 'esbuild';

/** meow builds tables of licence names as it loads, to tidy a package.json that hivetop never gives it. */
export const leanMeow: Plugin = {
  name: 'lean-meow',
  setup(build) {
    build.onLoad({ filter: /meow[\\/]build[\\/]dependencies\.js$/ }, async ({ path }) => {
      const source = await readFile(path, 'utf8');
      const contents = source.replace('normalizeExports = requireNormalize();', 'normalizeExports = () => {};');
      if (contents === source) throw new Error('meow has changed: revise the lean-meow plugin');
      return { contents };
    });
  },
};

/** Turns imports of Node's own modules into `require`: a script cannot import, and each now loads only when needed. */
export const requiredBuiltins: Plugin = {
  name: 'required-builtins',
  setup(build) {
    build.onResolve({ filter: /^[a-z]/ }, ({ path, kind }) =>
      kind === 'import-statement' && isBuiltin(path) ? { path, namespace: 'builtin', sideEffects: false } : undefined,
    );
    build.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = require('${path}')`,
    }));
  },
};
