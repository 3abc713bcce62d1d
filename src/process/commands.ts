import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import type { CommandEnd, CommandOptions, CommandResult } from '../model/machine.ts';

const stderrKept = 4096;

/** One word for a POSIX shell, whatever it holds. */
export function quote(word: string): string {
  return `'${word.replaceAll('\0', '').replaceAll("'", `'\\''`)}'`;
}

/** Replaces a POSIX shell with the program. */
export function execLine(words: readonly string[], env: CommandOptions['env'] = {}): string {
  const exports = Object.entries(env).map(([name, value]) => `export ${quote(`${name}=${value}`)}; `);
  return `${exports.join('')}exec ${words.map(quote).join(' ')}`;
}

/**
 * Ends the shell that runs it, with its children. The process group is named by the shell's own pid, so a group
 * that it only belongs to is never signalled.
 */
export const endShell = 'kill -s TERM -- -$$ || kill $$';

/** For the input of a shell: runs the program until that input closes, which it does however hivetop ends. */
export function untilInputCloses(words: readonly string[], env: CommandOptions['env']): string {
  return `{ exec 3<&0; { read -r _ <&3; ${endShell}; } >/dev/null 2>&1 & ${execLine(words, env)} </dev/null 3<&-; }\n`;
}

/** It has no terminal, so it takes no keys, and a Ctrl-C that is meant for us does not end it. */
export function startDetached(words: readonly string[], options: CommandOptions = {}): ChildProcessWithoutNullStreams {
  const [program = '', ...rest] = words;
  const env = options.env && { ...process.env, ...options.env };
  const child = spawn(program, rest, { detached: true, signal: options.signal, env });
  // A program may leave without reading its input.
  child.stdin.on('error', () => {});
  return child;
}

export function endOf(child: ChildProcessWithoutNullStreams): Promise<CommandEnd> {
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (more: string) => {
    stderr = (stderr + more).slice(-stderrKept);
  });
  return new Promise((resolve) => {
    child.on('error', (error) => resolve({ code: null, stderr: error.message }));
    child.on('close', (code) => resolve({ code, stderr }));
  });
}

export async function runHere(
  words: readonly string[],
  options: CommandOptions & { readonly input?: string } = {},
): Promise<CommandResult> {
  const child = startDetached(words, options);
  child.stdin.end(options.input);
  const [[code], stdout, stderr] = await Promise.all([once(child, 'close'), text(child.stdout), text(child.stderr)]);
  return { code, stdout, stderr };
}
