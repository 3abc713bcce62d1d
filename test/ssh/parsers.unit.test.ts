import { execFileSync } from 'node:child_process';
import { appendFileSync, copyFileSync, existsSync, renameSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { onEachHost } from '../../src/config/source-urls.ts';
import { SourceError, UsageError } from '../../src/errors.ts';
import { execLine } from '../../src/process/commands.ts';
import { localMachine } from '../../src/process/local-machine.ts';
import { RemoteDisk } from '../../src/process/remote/disk.ts';
import { RemoteFile } from '../../src/process/remote/file.ts';
import { ShellProcesses } from '../../src/process/remote/processes.ts';
import { parseAddress } from '../../src/transports/address.ts';
import { parseDestination, splitDestinations } from '../../src/transports/ssh/destination.ts';
import { explainSsh } from '../../src/transports/ssh/reasons.ts';
import { tempDir } from '../support/processes.ts';

const textOf = (...pieces) =>
  fc
    .array(fc.oneof(fc.constantFrom(...pieces), fc.string({ unit: 'binary', maxLength: 2 })))
    .map((all) => all.join(''));
const shell = (script) => execFileSync('sh', { input: script, stdio: 'pipe' });
/** For properties that start programs. */
const fewer = { numRuns: Math.ceil(fc.readConfigureGlobal().numRuns / 20) };

test('a destination is refused, or is one word that neither ssh nor a shell reads as more', () => {
  fc.assert(
    fc.property(textOf('app', '-', '@', ':', '22', '[', ']', '::1', 'ssh://', '.', ' ', '\n', '$', '%'), (name) => {
      let words;
      try {
        words = parseDestination(name).words;
      } catch (error) {
        return error instanceof UsageError;
      }
      expect(words.join(' ')).toMatch(/^(?:-p \d+ )?-- [\w:.][\w.+@:-]*$/);
    }),
  );
});

test('--ssh changes nothing else of a URL', () => {
  const url = fc.tuple(
    fc.constantFrom('redis://:p@localhost', 'redis://cache/2', 'pm2://', 'file:///a?.log', 'kubernetes://c/n'),
    fc.constantFrom('', '?a=1', '?a=1&', '?a=%3F&b=x+y', '?a=^done?', '?a=done\\?'),
  );
  const hosts = fc.uniqueArray(fc.constantFrom('a', 'me@b:22', '[::1]', 'a+b'), { minLength: 1 });
  fc.assert(
    fc.property(url, hosts, ([start, query], names) => {
      const parts = onEachHost(start + query, names).map((one) => splitDestinations(parseAddress(one)));
      const plain = (address) => ({ ...address, params: [...address.params] });
      for (const { address } of parts) expect(plain(address)).toEqual(plain(parseAddress(start + query)));
      expect(parts.flatMap(({ ssh }) => ssh.map(({ name }) => name))).toEqual(names);
    }),
  );
});

test('whatever ssh or a banner says, the reason is one short, clean line', () => {
  const said = textOf('\r\n', '\x1b[2J', 'ssh: ', 'debug1: ', 'Permission denied (', 'x'.repeat(500));
  fc.assert(
    fc.property(said, (text) => {
      expect(explainSsh(text, parseDestination('app')).message).toMatch(/^ssh: \P{Cc}{1,450}$/u);
    }),
  );
});

test('any words come through a shell unchanged', () => {
  const word = textOf("'", '"', '\\', '$HOME', '`', '\n', ' ', '*', '~', '#').filter((text) => !text.includes('\0'));
  fc.assert(
    fc.property(fc.array(word, { minLength: 1, size: 'medium' }), (words) => {
      expect(String(shell(execLine(['printf', '%s\\0', ...words])))).toBe(`${words.join('\0')}\0`);
    }),
    fewer,
  );
});

test("no process's name hides it or another from the list", async () => {
  const name = textOf(')', ' (', '\n', ') S 1', '7 (').map((text) => text.slice(0, 15));
  const line = (text, at) => `${at + 10} (${text}) S 1 ${at + 10} ${'0 '.repeat(46)}0\n`;
  await fc.assert(
    fc.asyncProperty(fc.array(name, { minLength: 1 }), async (names) => {
      const table = await new ShellProcesses(async () => `5.00 1.00\n${names.map(line).join('')}`).read([]);
      expect(table.pids().map((pid) => [pid, table.stat(pid).group])).toEqual(names.map((_, at) => [at + 10, at + 10]));
    }),
  );
});

test('an answer that is no list of processes is an error, not an empty machine', async () => {
  await fc.assert(
    fc.asyncProperty(textOf('5.00 1.00\n', '1 (a) S', ' 0', '\n'), async (text) => {
      await expect(new ShellProcesses(async () => text).read([1])).rejects.toBeInstanceOf(SourceError);
    }),
  );
});

test('a far file gives each line once and in order, however often it is rotated between reads', async () => {
  const disk = new RemoteDisk({ ...localMachine, shell: { run: async (script) => shell(`${script}\n:`) } });
  const steps = fc.array(fc.constantFrom('write', 'write', 'read', 'rotate'));
  await fc.assert(
    fc.asyncProperty(steps, fc.constantFrom(renameSync, copyFileSync), async (taken, rotate) => {
      const path = join(tempDir(), 'app.log');
      const file = new RemoteFile(path, disk, () => []);
      const [written, read] = [[], []];
      writeFileSync(path, '');
      for (const step of ['write', 'read', ...taken, 'read']) {
        if (step === 'write') appendFileSync(path, `line ${written.push(written.length + 1)}\n`);
        else if (step === 'read') {
          const chunk = (await file.read(2 ** 20, read.length === 0))();
          read.push(...(chunk?.bytes.toString().match(/\d+/g) ?? []).map(Number));
        } else {
          for (let copy = taken.length; copy > 0; copy--)
            if (existsSync(`${path}.${copy}`)) renameSync(`${path}.${copy}`, `${path}.${copy + 1}`);
          rotate(path, `${path}.1`);
          appendFileSync(path, '');
          truncateSync(path);
        }
      }
      expect(read).toEqual(written);
    }),
    {
      ...fewer,
      examples: [
        [['rotate', 'read', 'write', 'rotate', 'write'], copyFileSync],
        [['rotate', 'write', 'rotate'], copyFileSync],
      ],
    },
  );
});
