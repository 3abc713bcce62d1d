import { execSync } from 'node:child_process';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { type BuildOptions, build } from 'esbuild';
import { inkPlugins } from './ink-plugins.ts';
import { licenceNotices } from './licences.ts';
import { fromPacks, packEntry, packs } from './packs.ts';
import { leanMeow, requiredBuiltins } from './start-up-plugins.ts';

const common = {
  outdir: 'dist',
  bundle: true,
  minify: true,
  // A crash prints the line that it happened in.
  lineLimit: 500,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  // jsonc-parser's default entry loads its parts in a way that cannot be bundled.
  alias: { 'jsonc-parser': 'jsonc-parser/lib/esm/main.js' },
  metafile: true,
  legalComments: 'none',
  logLevel: 'warning',
} as const satisfies BuildOptions;

/** One function, which bin/hivetop.js calls. Modules behind `import()` still run only when they are asked for. */
const script = {
  ...common,
  supported: { 'dynamic-import': false },
  // React's development build leaks on every render.
  define: { 'process.env.NODE_ENV': '"production"', 'import.meta': '__importMeta' },
  banner: { js: '(async function(require,__importMeta,__load,__provided){"use strict";' },
  footer: { js: '})' },
} satisfies BuildOptions;

const program = {
  ...script,
  entryPoints: { main: 'src/cli/main.ts' },
  plugins: [fromPacks, leanMeow, requiredBuiltins],
} satisfies BuildOptions;

const packScripts = Object.entries(packs).map(([name, packages]) => ({
  ...script,
  stdin: { contents: packEntry(packages), resolveDir: '.' },
  entryNames: name,
  plugins: [...inkPlugins, requiredBuiltins],
}));

/** What runs inside workers: ordinary modules, with none of the screen's code. */
const library = {
  ...common,
  entryPoints: { reporter: 'src/reporter/index.ts', 'demo-worker': 'src/demo/worker.ts' },
  splitting: true,
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
} satisfies BuildOptions;

/** Compiling is half of the start-up time. Under another Node the launcher finds no bytecode, and compiles as usual. */
async function writeBytecode(file: string): Promise<void> {
  const source = await readFile(file, 'utf8');
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename: file });
  // Bytecode is taken only under the flags that it was saved with.
  setFlagsFromString('--lazy');
  await writeFile(`${file}.${process.version}-${process.platform}-${process.arch}.cache`, script.createCachedData());
}

/** src/reporter/types.ts stands alone, so these two files declare all that a worker sees. */
function writeReporterTypes(): void {
  const flags = '--ignoreConfig --declaration --emitDeclarationOnly --noCheck --noResolve --outDir dist/types/reporter';
  execSync(`tsc ${flags} src/reporter/index.ts src/reporter/types.ts --rootDir src/reporter`, { stdio: 'inherit' });
}

await rm('dist', { recursive: true, force: true });
const results = await Promise.all([program, ...packScripts, library].map((options) => build(options)));
writeReporterTypes();
for (const name of ['main', ...Object.keys(packs)]) await writeBytecode(`dist/${name}.js`);
await writeFile('dist/THIRD-PARTY-LICENSES.txt', licenceNotices(results.map((result) => result.metafile)));
