import { execFile } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { beforeAll, describe, expect, test } from 'vitest';
import { eventually, start, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { startInTerminal } from '../support/terminal.ts';

const checkout = fileURLToPath(new URL('../..', import.meta.url));
const installMs = 300_000;

async function run(cwd, program, ...args) {
  // npm needs the user's registry and cache, but not the settings of the npm that runs this test.
  const inherited = Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache)$)/.test(name));
  const env = { ...Object.fromEntries(inherited), HOME: program === 'npm' ? userInfo().homedir : process.env.HOME };
  env.PATH = env.PATH.split(':')
    .filter((folder) => !folder.includes('node_modules/.bin'))
    .join(':');
  return (await promisify(execFile)(program, args, { cwd, env })).stdout;
}

const npmInstall = (cwd, ...args) => run(cwd, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...args);

/** Packing builds anew, so it is done in a copy: other tests are running the checkout's own build. */
const copy = tempDir();
let tarball;
let redis;

beforeAll(async () => {
  const files = (await run(checkout, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard')).split(
    '\0',
  );
  for (const file of files)
    if (file && existsSync(join(checkout, file))) cpSync(join(checkout, file), join(copy, file));
  await run(copy, 'git', 'init');
  await run(copy, 'git', 'add', '.');
  await run(copy, 'git', '-c', 'user.name=test', '-c', 'user.email=test@localhost', 'commit', '-qm', 'Copy');
  symlinkSync(join(checkout, 'node_modules'), join(copy, 'node_modules'));
  const out = tempDir();
  await run(copy, 'npm', 'pack', '--pack-destination', out);
  tarball = join(out, readdirSync(out)[0]);
  rmSync(join(copy, 'node_modules'));
  redis = await startRedis();
}, installMs);

const worker = `import { reporter, type Reporter } from 'hivetop/reporter';
const report: Reporter = reporter({ to: process.argv[2], name: 'installed' });
const double: (value: number) => number = report.wrap((value: number) => value * 2);
setInterval(() => double(1), 50);
// @ts-expect-error The types are real ones.
const _misuse = () => report.log('loud', 'text');
`;

describe.each([
  ['the tarball', () => tarball],
  ['a git URL', () => `git+file://${copy}`],
])('installed from %s', (_, source) => {
  const project = tempDir();
  const [bin, installed] = ['.bin/hivetop', 'hivetop'].map((path) => join(project, 'node_modules', path));

  beforeAll(async () => {
    writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
    await npmInstall(project, source());
  }, installMs);

  test('it holds only what it needs, with the licences of what it bundles', () => {
    expect(readdirSync(join(project, 'node_modules')).filter((name) => !name.startsWith('.'))).toEqual(['hivetop']);
    const extras = readdirSync(installed).filter((name) => !/^(README|CHANGELOG)\.md$/.test(name));
    expect(extras.sort()).toEqual(['LICENSE', 'bin', 'dist', 'examples', 'package.json']);
    const notices = readFileSync(join(installed, 'dist/THIRD-PARTY-LICENSES.txt'), 'utf8');
    const credited = notices
      .split(/^-{80}\n\n/m)
      .flatMap((part) => (/copyright/i.test(part) ? part.split(' ', 1) : []));
    const bundled = [
      'ink',
      'react',
      'mqtt',
      'ioredis',
      'meow',
      'yoga-layout',
      'valibot',
      'jsonc-parser',
      'dotenv',
      'tinyglobby',
    ];
    expect(credited).toEqual(expect.arrayContaining(bundled));
    expect(notices).toContain('yargs-parser');
    expect(notices).not.toMatch(/^(vitest|typescript) /m);
  });

  test('hivetop demo shows its workers, and quits', async () => {
    const terminal = startInTerminal(bin, ['demo'], { cwd: project });
    await terminal.waitFor(/Services \([1-9]/);
    await terminal.press('q');
    expect(await terminal.exited).toBe(0);
  });

  test('a typed worker imports the reporter, and hivetop top shows it', async () => {
    writeFileSync(join(project, 'worker.ts'), worker);
    const types = ['--types', 'node', '--typeRoots', join(checkout, 'node_modules/@types')];
    await run(
      project,
      join(checkout, 'node_modules/.bin/tsc'),
      '--strict',
      '--module',
      'nodenext',
      ...types,
      'worker.ts',
    );
    const running = start(process.execPath, ['worker.js', redis.url], { cwd: project });
    await eventually(async () => {
      const { workers } = JSON.parse(await run(project, bin, 'top', '--json', redis.url));
      return workers.some(({ pid, service }) => pid === running.pid && service === 'installed');
    });
    const terminal = startInTerminal(bin, ['top', redis.url], { cwd: project });
    expect(await terminal.waitFor('installed')).toContain('Services');
    await Promise.all([terminal.kill(), running.kill()]);
  });

  test('the reporter can reach neither React nor Ink', () => {
    const read = (name) => readFileSync(join(installed, 'dist', name), 'utf8');
    const reached = new Set(['reporter.js']);
    for (const name of reached)
      for (const [, next] of read(name).matchAll(/"\.\/([\w-]+-[A-Z\d]{8}\.js)"/g)) reached.add(next);
    const marks = /react\.transitional\.element|ink-box/;
    expect(readdirSync(join(installed, 'dist')).some((name) => name.endsWith('.js') && marks.test(read(name)))).toBe(
      true,
    );
    expect(reached.size).toBeGreaterThan(1);
    expect([...reached].filter((name) => marks.test(read(name)))).toEqual([]);
  });
});

test('the tarball installs globally and runs', async () => {
  const prefix = tempDir();
  await npmInstall(prefix, '--global', '--prefix', prefix, tarball);
  expect(await run(prefix, join(prefix, 'bin/hivetop'), '--version')).toMatch(/^\d+\.\d+\.\d+\n$/);
});
