import { isAbsolute } from 'node:path';
import type { ProcessTable } from '../../model/process.ts';
import { isShell, signalNumber } from '../signals.ts';

/** The words that follow the shell's name. Null for any other program. */
export function shellArguments(words: readonly string[]): readonly string[] | null {
  const at = words.slice(0, words[0]?.endsWith('busybox') ? 2 : 1).findIndex(isShell);
  return at < 0 ? null : words.slice(at + 1);
}

/** The script itself for `sh -c`, or else the name of its file. */
function findOperand(shellWords: readonly string[]): { readonly inline?: string; readonly file?: string } {
  const at = shellWords.findIndex(
    (word, index) => !/^[-+]/.test(word) && !/^[-+]\w*o$/.test(shellWords[index - 1] ?? ''),
  );
  const isInline = at > 0 && shellWords.slice(0, at).some((option) => /^-[a-z]*c/.test(option));
  return isInline ? { inline: shellWords.slice(at).join(' ') } : { file: shellWords[at] };
}

/** Where a running shell's script may be read, best first. */
export function scriptPaths(pid: number, shellWords: readonly string[]): string[] {
  const { file } = findOperand(shellWords);
  if (file === undefined) return [];
  // Bash and dash keep their script open, which finds it after a `cd`, and after a deploy has replaced it.
  const byName = isAbsolute(file) ? [`/proc/${pid}/root${file}`, file] : [`/proc/${pid}/cwd/${file}`];
  return [`/proc/${pid}/fd/255`, `/proc/${pid}/fd/10`, ...byName];
}

/** What a running shell was told to do, without comments. Null if that cannot be read. */
export function readScript(table: ProcessTable, pid: number, shellWords: readonly string[]): string | null {
  for (const path of scriptPaths(pid, shellWords)) {
    const text = table.scriptAt(path);
    if (text && (text.startsWith('#!') || !path.startsWith(`/proc/${pid}/fd/`)))
      return text.replace(/(?:^|\s)#.*/g, '');
  }
  return findOperand(shellWords).inline ?? null;
}

/** Whether it runs something over and over. A loop that only waits, as for a database, does not count. */
export function hasWorkLoop(script: string): boolean {
  return script.split(/\bdone\b/).some((part) => {
    const [head = '', ...body] = part.split(/[;\n]\s*do\s/);
    const commands = body.join(';').split(/[;\n]/);
    return (
      /\b(?:while|until)\b/.test(head) &&
      commands.some(
        (command) =>
          !/^\s*(?:$|:|\w+=|(?:>&2 )?(?:then |else )?(?:sleep|echo|printf|wait|true|export|shift|exit|break|fi)\b|(?:if )?\[.*\]$)/.test(
            command.trim(),
          ),
      )
    );
  });
}

/** Whether it starts a program other than `sleep` with &. */
export function runsInBackground(script: string): boolean {
  return /(?<![&>|])&(?![&>])/.test(script.replace(/\bsleep [^;&\n]*&(?!&)/g, ''));
}

/** Whether it exits with 0 when its last program has failed: that is piped into another, or something always follows it. */
export function hidesExitCode(script: string): boolean {
  const commands = script
    .replace(/\\\n/g, ' ')
    .split(/[;\n]|&(?=\s)(?<!&&)/)
    .map((command) => command.trim());
  const last = commands.findLast((command) => !/^(?:|exit \$.*|\w+=\$\?)$/.test(command)) ?? '';
  if (/\|\|\s*(?:true|:|echo)/.test(last) || /^wait\b(?!\s+(?:-n|"?\$))/.test(last)) return true;
  if (/(?<!\|)\|(?!\|)/.test(last)) return !script.includes('pipefail');
  const passesItOn = /\bset -\w*e|\bexit "?\$/.test(script);
  return !passesItOn && /^(?::|(?:true|echo|printf|rm|sleep|date|logger|exit 0)\b)/.test(last);
}

export type Trap = {
  /** The signal that it sends on, if it does. */
  readonly passesOn: number | null;
};

/** What the script does on `signal`. Null if it sets no trap for it. */
export function findTrap(script: string, signal: number): Trap | null {
  const traps = [...script.matchAll(/\btrap\s+(?:--\s+)?('[^']*'|"[^"]*"|\S+)((?:[ \t]+["$\w{}]+)+)/g)];
  const action = traps.findLast(([, text, names = '']) => {
    const isForSignal = (name: string): boolean => name.includes('$') || signalNumber(name) === signal;
    return text !== '-' && names.trim().split(/\s+/).some(isForSignal);
  })?.[1];
  if (action === undefined) return null;
  const called = new Set(action.match(/[\w-]+/g));
  const functions = script.matchAll(/(?:\bfunction\s+([\w-]+)\s*(?:\(\))?|\b([\w-]+)\s*\(\))\s*\{(.*?[;\n])\s*\}/gs);
  const bodies = [...functions].flatMap(([, name, other, body]) => (called.has(name ?? other ?? '') ? [body] : []));
  // `kill -0` only asks, and KILL is what a script does once it has lost patience.
  const kills = [action, ...bodies].join('\n').matchAll(/\bp?kill\s+(?:-(?:s\s+)?(?!P\b)("?[$\w]+))?/g);
  const sent = [...kills].find(([, name]) => !/^(?:0|9|(?:SIG)?KILL)$/.test(name ?? ''));
  return { passesOn: sent ? (signalNumber(sent[1] ?? 'TERM') ?? signal) : null };
}
