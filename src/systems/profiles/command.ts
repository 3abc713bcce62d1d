import { basename } from 'node:path';
import { isShell } from '../../process/signals.ts';
import { isWrapper } from '../../process/stop/wrappers.ts';
import { cleanName } from '../../text/clean.ts';
import { profileReaders } from './frameworks.ts';
import type { Profile } from './profile.ts';

/** What may be known of a command line. The line itself can hold secrets, and is not kept. */
export type Command = {
  /** The program's name, without its arguments. */
  readonly summary: string;
  readonly profile: Profile | null;
};

/** Interpreters, and the options, variables and numbers that they and wrappers take. */
const leadsToProgram = /^(?:(?:php|ruby|python)[\d.]*$|run$|-|[\w.]+=|\d+$)/;

function findProfile(words: readonly string[]): Profile | null {
  for (const [at, word] of words.entries()) {
    const name = basename(word);
    const isLead = leadsToProgram.test(name) || leadsToProgram.test(word) || isShell(name);
    if (isLead || isWrapper(words.slice(at, at + 2).join(' '))) continue;
    return profileReaders.map((read) => read(name, words.slice(at + 1))).find(Boolean) ?? null;
  }
  return null;
}

/** Reads a configured command, or the command line or title of a running process. */
export function readCommand(line: string): Command {
  // Quotes are dropped, so that the commands inside `sh -c "…"` are seen too.
  const commands = line
    .replace(/["']/g, '')
    .split(/[;&|()\n]+/)
    .map((part) => part.split(/\s+/).filter(Boolean));
  const profile = commands.map(findProfile).find(Boolean) ?? null;
  const words = commands.flat();
  const name = cleanName(basename(words[0] ?? '').replace(/=.*/s, ''));
  const summary = profile?.mode ? `${name} … ${profile.mode}` : words.length > 1 ? `${name} …` : name;
  return { summary, profile };
}
