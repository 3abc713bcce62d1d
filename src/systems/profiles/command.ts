import { basename } from 'node:path';
import { cleanName } from '../../text/clean.ts';
import { profileReaders } from './frameworks.ts';
import type { Profile } from './profile.ts';

/** What may be known of a command line. The line itself can hold secrets, and is not kept. */
export type Command = {
  /** The program's name, without its arguments. */
  readonly summary: string;
  /** A program that may stay between the keeper and the worker: "sh", "npm". A script of the user's is not seen. */
  readonly wrapper: string | null;
  readonly profile: Profile | null;
};

/** These become the program that follows them. */
const launcher = /^(?:exec|env|nice|ionice|nohup|bundle|rbenv|pyenv|poetry|pipenv|run|(?:php|ruby|python)[\d.]*)$/;
const shell = /^(?:a|ba|da|k|z)?sh$/;
/** These start the program that follows them as a child. */
const parent = /^(?:npm|npx|yarn|pnpm|composer|make|uv|su|sudo|runuser|timeout|flock|docker|foreman|nodemon|tsx)$/;

/** An option, a variable or a number, as launchers take them. */
function isSetting(word: string): boolean {
  return /^(?:-|[\w.]+=|\d+$)/.test(word);
}

function readSimpleCommand(words: readonly string[]): Omit<Command, 'summary'> {
  let wrapper: string | null = null;
  for (const [at, word] of words.entries()) {
    const name = basename(word);
    if (isSetting(word) || launcher.test(name)) continue;
    if (shell.test(name) || parent.test(name)) {
      wrapper ??= name;
      continue;
    }
    const args = words.slice(at + 1);
    const profile = profileReaders.map((read) => read(name, args)).find(Boolean) ?? null;
    return { wrapper, profile };
  }
  return { wrapper, profile: null };
}

/** Reads a configured command, or the command line or title of a running process. */
export function readCommand(line: string): Command {
  // Quotes are dropped, so that the commands inside `sh -c "…"` are seen too.
  const parts = line
    .replace(/["']|\d?>&\d/g, '')
    .split(/[;&|()\n]+/)
    .map((part) => part.split(/\s+/).filter(Boolean))
    .filter((words) => words.length > 0);
  const commands = parts.map(readSimpleCommand);
  const profile = commands.find((command) => command.profile)?.profile ?? null;
  const outer = commands[0]?.wrapper ?? null;
  const last = parts.at(-1) ?? [];
  const execAt = last.findIndex((word, at) => word === 'exec' && last[at - 1] !== 'bundle');
  // A shell becomes the program after `exec`, unless that is part of a pipeline.
  const isReplaced = shell.test(outer ?? '') && execAt >= 0 && !/(?<!\|)\|(?!\|)/.test(line);
  const wrapper = isReplaced ? readSimpleCommand(last.slice(execAt)).wrapper : outer;
  const words = parts.flat();
  const name = cleanName(basename(words[0] ?? '').replace(/=.*/s, ''));
  const summary = profile?.mode ? `${name} … ${profile.mode}` : words.length > 1 ? `${name} …` : name;
  return { summary, wrapper, profile };
}
