import { execSync } from 'node:child_process';
import { rm, writeFile } from 'node:fs/promises';
import { type BuildOptions, build } from 'esbuild';
import { inkPlugins } from './ink-plugins.ts';
import { licenceNotices } from './licences.ts';
import { type SharedFiles, sharedChunks } from './shared-chunks.ts';

/** Code behind `import()` goes into chunks of its own, which load on first use. */
const common = {
  outdir: 'dist',
  bundle: true,
  splitting: true,
  minify: true,
  // A crash prints the line that it happened in.
  lineLimit: 500,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  define: {
    // React's development build leaks on every render.
    'process.env.NODE_ENV': '"production"',
    // Where there is a fetch, Ink's layout engine loads all of Node's HTTP client to read its own inline data.
    fetch: 'undefined',
  },
  // The CommonJS packages in the bundle require Node's own modules.
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
  // jsonc-parser's default entry loads its parts in a way that cannot be bundled.
  alias: { 'jsonc-parser': 'jsonc-parser/lib/esm/main.js' },
  metafile: true,
  legalComments: 'none',
  logLevel: 'warning',
} satisfies BuildOptions;

const program = { main: 'src/cli/main.ts' };
/** Several adapters use these, each another set of them. */
const smallHelpers = [
  'protocols/laravel/payload.ts',
  'protocols/pool/decode.ts',
  'systems/keepers/pool/await-pools.ts',
  'systems/keepers/pool/observer.ts',
  'systems/kit/bulk-reads.ts',
  'systems/kit/failure-log.ts',
  'systems/kit/name-qualifier.ts',
  'systems/kit/oldest-wait.ts',
  'systems/kit/pager.ts',
  'systems/kit/read-schedule.ts',
  'systems/kit/receipts.ts',
  'systems/kit/remote-clock.ts',
  'systems/kit/wait-for.ts',
  'text/json-spans.ts',
  'transports/sockets.ts',
];
const sharedFiles: SharedFiles = [
  [/./, ['cli/commands.ts', ...smallHelpers]],
  [/jobs.(?:bullmq|celery|horizon)./, ['systems/redis/source.ts']],
];
/** What runs inside or beside workers is bundled apart, so that it loads only what it uses. */
const library = {
  reporter: 'src/reporter/index.ts',
  'demo-worker': 'src/demo/worker.ts',
  guardian: 'src/runner/guardian-main.ts',
};

/** src/reporter/types.ts stands alone, so these two files declare all that a worker sees. */
function writeReporterTypes(): void {
  const flags = '--ignoreConfig --declaration --emitDeclarationOnly --noCheck --noResolve --outDir dist/types/reporter';
  execSync(`tsc ${flags} src/reporter/index.ts src/reporter/types.ts --rootDir src/reporter`, { stdio: 'inherit' });
}

await rm('dist', { recursive: true, force: true });
const results = await Promise.all([
  build({ ...common, entryPoints: program, plugins: [...inkPlugins, sharedChunks(sharedFiles)] }),
  build({ ...common, entryPoints: library }),
]);
writeReporterTypes();
await writeFile('dist/THIRD-PARTY-LICENSES.txt', licenceNotices(results.map((result) => result.metafile)));
