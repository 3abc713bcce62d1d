import { contextNames } from '../config/resolve.ts';
import type { Command } from './command.ts';
import { flagName, spellings } from './flags.ts';

/*
 * The scripts only hand the typed words back to hivetop and show its answer, so what completes is worked out once,
 * here, and is never out of date. An answer is one "word<tab>description" a line, or a line that asks for file names.
 */

const wantFiles = ':files';

const bash = `_hivetop() {
  local line
  COMPREPLY=()
  while IFS= read -r line; do
    if [[ $line == ${wantFiles} ]]; then
      compopt -o default
    elif [[ $line ]]; then
      COMPREPLY+=("\${line%%$'\\t'*}")
    fi
  done < <(hivetop completion bash -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _hivetop hivetop`;

const zsh = `#compdef hivetop
_hivetop() {
  local -a lines
  lines=(\${(f)"$(hivetop completion zsh -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  compset -P '--*='
  if [[ $lines[1] == ${wantFiles} ]]; then
    _files
  else
    lines=(\${lines/$'\\t'/:})
    _describe hivetop lines
  fi
}
if [[ $funcstack[1] == _hivetop ]]; then _hivetop "$@"; else compdef _hivetop hivetop; fi`;

const fish = `function __hivetop_complete
    set -l word (commandline -ct)
    set -l words (commandline -opc)
    set -l flag (string match -r -- '^--[^=]+=' "$word")
    set -l lines (hivetop completion fish -- $words[2..-1] "$word" 2>/dev/null)
    if test "$lines[1]" = ${wantFiles}
        set lines (__fish_complete_path (string replace -r -- '^--[^=]+=' '' "$word"))
    end
    for line in $lines
        test -n "$line"; and echo "$flag$line"
    end
end
complete -c hivetop -f -a '(__hivetop_complete)'`;

export const scripts: Readonly<Record<string, string>> = { bash, zsh, fish };

type Candidate = readonly [word: string, description?: string];

/** Makes "--flag=value" two words. Bash has already cut it into three. */
function splitValues(words: readonly string[]): string[] {
  return words.flatMap((word, index) => {
    if (word === '=') return index === words.length - 1 ? [''] : [];
    return /^(--[^=]+)=(.*)$/.exec(word)?.slice(1) ?? [word];
  });
}

/** Null asks for file names. */
async function candidates(
  commands: readonly Command[],
  before: readonly string[],
  word: string,
): Promise<Candidate[] | null> {
  if (before.includes('--')) return null;
  const [named] = before.flatMap((typed, at) =>
    before[at - 1] === '--context' ? [] : commands.filter(({ name }) => name === typed),
  );
  const flags = Object.entries((named ?? (commands[0] as Command)).flags);
  const [key, flag] = flags.find((record) => spellings(...record).includes(before.at(-1) ?? '')) ?? [];
  if (flag && flag.type !== 'boolean') {
    if (flag.value === 'FILE') return null;
    return (key === 'context' ? await contextNames() : (flag.choices ?? [])).map((value) => [value]);
  }
  if (word.startsWith('-')) {
    const own = flags.map(([key, { summary }]): Candidate => [flagName(key), summary]);
    return [...own, ['--help', 'show how to use it'], ['--version', 'print the version']];
  }
  if (!named) return commands.map(({ name, summary }) => [name, summary]);
  const verbs = named.verbs ?? [];
  return verbs.some((verb) => before.includes(verb)) ? [] : verbs.map((verb) => [verb]);
}

/** The answer for the last of `typed`, which are the words after "hivetop". */
export async function complete(commands: readonly Command[], typed: readonly string[]): Promise<string> {
  const before = splitValues(typed);
  const word = before.pop() ?? '';
  const found = await candidates(commands, before, word);
  const lines = found?.filter(([candidate]) => candidate.startsWith(word)).map((parts) => parts.join('\t'));
  return (lines ?? [wantFiles]).join('\n');
}
