import { basename } from 'node:path';
import { isShell } from '../../../process/signals.ts';
import { cleanName } from '../../../text/clean.ts';

/** What may be known of a command line. The line itself can hold secrets, and is not kept. */
export type Command = {
  /** The program's name, without its arguments. */
  readonly summary: string;
  /** It is a `sh -c` whose shell may stay between Supervisord and the worker. */
  readonly behindShell: boolean;
  readonly laravel: {
    readonly mode: 'work' | 'listen';
    readonly queues: readonly string[];
    /** It prints nothing about its jobs. */
    readonly silent: boolean;
  } | null;
};

function readLaravel(words: readonly string[]): Command['laravel'] {
  const at = words.findIndex((word) => word === 'queue:work' || word === 'queue:listen');
  if (at < 0) return null;
  const options = words.slice(at + 1);
  const named = options.findLastIndex((word) => word === '--queue' || word.startsWith('--queue='));
  const list = named < 0 ? 'default' : options[named]?.slice('--queue='.length) || options[named + 1] || '';
  return {
    mode: words[at] === 'queue:work' ? 'work' : 'listen',
    // A shell variable's value is not ours to know.
    queues: list.split(',').flatMap((name) => (name === '' || name.includes('$') ? [] : cleanName(name))),
    silent: words.some((word) => ['-q', '--quiet', '--silent'].includes(word)),
  };
}

export function readCommand(line: string): Command {
  // Quotes are dropped rather than honoured, so that the words inside `sh -c "…"` are seen too.
  const words = line
    .replace(/["']/g, '')
    .split(/[\s;&|()]+/)
    .filter(Boolean);
  const program = words[0] ?? '';
  const laravel = readLaravel(words);
  const shellAt = words.findIndex((word, at) => isShell(word) && /^-[a-z]*c[a-z]*$/.test(words[at + 1] ?? ''));
  const name = cleanName(basename(program).replace(/=.*/s, ''));
  return {
    summary: laravel ? `${name} … queue:${laravel.mode}` : words.length > 1 ? `${name} …` : name,
    behindShell: shellAt >= 0 && !words.includes('exec', shellAt),
    laravel,
  };
}
