import { readFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import type { Plugin } from 'esbuild';

/** As it loads, meow builds tables of licence names and prepares to run programs. hivetop asks it for neither. */
const meowCuts = [
  ['normalizeExports = requireNormalize();', 'normalizeExports = () => {};'],
  ['promisify(execFile);', ''],
] as const;

export const leanMeow: Plugin = {
  name: 'lean-meow',
  setup(build) {
    build.onLoad({ filter: /meow[\\/]build[\\/]dependencies\.js$/ }, async ({ path }) => {
      let contents = await readFile(path, 'utf8');
      for (const [cut, stub] of meowCuts) {
        if (!contents.includes(cut)) throw new Error('meow has changed: revise the lean-meow plugin');
        contents = contents.replace(cut, stub);
      }
      return { contents };
    });
  },
};

/** Each takes a millisecond or more to load, and most runs that import one never use it. */
const costlyBuiltin = /^(node:)?(child_process|crypto|https?|tls|zlib)$/;

/** A module that loads `path` when one of its exports is first read. */
async function deferred(path: string): Promise<string> {
  const names = Object.keys(await import(path)).filter((name) => name !== 'default');
  const getter = `{ enumerable: true, get: () => require('${path}')[name] }`;
  return `for (const name of ${JSON.stringify(names)}) Object.defineProperty(exports, name, ${getter});`;
}

/** Turns imports of Node's own modules into `require`: a script cannot import, and each now loads only when needed. */
export const requiredBuiltins: Plugin = {
  name: 'required-builtins',
  setup(build) {
    build.onResolve({ filter: /^[a-z]/ }, ({ path, kind, namespace }) => {
      const isWrapped = kind === 'import-statement' ? isBuiltin(path) : costlyBuiltin.test(path);
      return isWrapped && namespace !== 'builtin' ? { path, namespace: 'builtin', sideEffects: false } : undefined;
    });
    build.onLoad({ filter: /./, namespace: 'builtin' }, async ({ path }) => ({
      contents: costlyBuiltin.test(path) ? await deferred(path) : `module.exports = require('${path}')`,
    }));
  },
};
