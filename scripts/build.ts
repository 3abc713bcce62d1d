import { rm, writeFile } from 'node:fs/promises';
import { build } from 'esbuild';
import { inkPlugins } from './ink-plugins.ts';
import { licenceNotices } from './licences.ts';

await rm('dist', { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: {
    main: 'src/cli/main.ts',
    reporter: 'src/reporter/index.ts',
    'demo-worker': 'src/demo/worker.ts',
  },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  minify: true,
  format: 'esm',
  platform: 'node',
  // jsonc-parser's default entry loads its parts in a way that cannot be bundled.
  alias: { 'jsonc-parser': 'jsonc-parser/lib/esm/main.js' },
  target: 'node20',
  // React's development build leaks on every render.
  define: { 'process.env.NODE_ENV': '"production"' },
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
  plugins: inkPlugins,
  metafile: true,
  legalComments: 'none',
  logLevel: 'warning',
});
await writeFile('dist/THIRD-PARTY-LICENSES.txt', licenceNotices(metafile));
