import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { commands } from '../../src/cli/commands.ts';
import { complete } from '../../src/cli/completion.ts';
import { hivetopBin } from '../support/cli.ts';
import { tempDir } from '../support/processes.ts';
import { startInTerminal } from '../support/terminal.ts';

const words = async (...typed) => (await complete(commands, typed)).split('\n').map((line) => line.split('\t')[0]);

test('offers what the command records hold, and only where it fits', async () => {
  expect(await words('')).toEqual(commands.map(({ name }) => name));
  expect(await words('--bat')).toEqual(['--batch']);
  expect(await words('--context', 'logs', 'que')).toEqual(['queue']);
  expect(await words('queue', 're')).toEqual(['retry', 'restore', 'resume']);
  expect(await words('queue', 'retry', '')).toEqual(['']);
  expect(await words('logs', '-m', '--f')).toEqual(['']);
  expect(await words('run', '--', 'x')).toEqual([':files']);
});

const zshSetUp = "PS1='ready> '; autoload -U compinit";

describe.each([
  ['bash', ['--norc'], "PS1='ready> '; source <(hivetop completion bash)"],
  ['zsh', ['-f'], `${zshSetUp}; compinit -u; source <(hivetop completion zsh)`],
  ['zsh', ['-f'], `${zshSetUp}; hivetop completion zsh > _hivetop; fpath=($PWD $fpath); compinit -u`],
  [
    'fish',
    ['--no-config'],
    "function fish_prompt; echo 'ready> '; end; set fish_autosuggestion_enabled 0; hivetop completion fish | source",
  ],
])('%s (%#)', (shell, args, setUp) => {
  test('Tab completes commands, verbs, flags, contexts and files', async () => {
    const dir = tempDir();
    mkdirSync(join(dir, 'bin'));
    symlinkSync(hivetopBin, join(dir, 'bin/hivetop'));
    const config = join(dir, 'config.json');
    writeFileSync(
      config,
      JSON.stringify({ contexts: { 'prod-eu': { sources: 'redis://a' }, staging: { sources: 'redis://b' } } }),
    );
    const env = { HOME: dir, HIVETOP_CONFIG: config, PATH: `${join(dir, 'bin')}:${process.env.PATH}` };
    const terminal = startInTerminal(shell, args, { cwd: dir, env, columns: 200 });
    terminal.child.write(`${setUp}\r`);
    await terminal.waitFor(/^ready> *$/m);
    for (const [typed, completed] of [
      ['rest', 'restart'],
      ['queue pau', 'queue pause'],
      ['logs redis://a:1 --fol', 'logs redis://a:1 --follow'],
      ['logs --context pr', 'logs --context prod-eu'],
      ['--context=st', '--context=staging'],
      ['top --ca confi', 'top --ca config.json'],
      ['top --ca=confi', 'top --ca=config.json'],
    ]) {
      terminal.child.write(`hivetop ${typed}\t`);
      expect(await terminal.waitFor(`ready> hivetop ${completed}`)).not.toMatch(/error|not found/i);
      terminal.child.write('\x15');
    }
    terminal.signal('SIGHUP');
  });
});
