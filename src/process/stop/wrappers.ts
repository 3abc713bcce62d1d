import { basename } from 'node:path';
import type { Refusal } from '../../model/write.ts';
import { isShell } from '../signals.ts';

/** Each becomes its command, or passes a signal on to it once and waits for it. */
const transparent =
  /^(?:env|exec|nice|ionice|nohup|stdbuf|chpst|setuidgid|setpriv|gosu|su-exec|sudo|tini(?:-static)?|docker-init|catatonit|dumb-init|(?:bundle|rbenv|pyenv|asdf|mise) exec|(?:poetry|pipenv|uv) run)(?: |$)/;

/** Each stays as the parent of its command, and drops a signal, repeats it, or leaves before its command does. */
const opaque =
  /^(?:npm|npx|yarn|pnpm|pnpx|corepack|composer|make|tsx|nodemon|dotenv|dotenvx|env-cmd|cross-env|timeout|time|flock|setsid|su|runuser|doas|unbuffer|xvfb-run|(?:go|dotnet|doppler) run)(?: |$)/;

/** Each runs its command somewhere else, and passes no signal on. */
const remote = /^(?:ssh|(?:docker|podman|kubectl|docker-compose|docker compose) exec)(?: |$)/;

/** Each reads a worker's output, or only waits. */
const jobless = /^(?:sleep|tail|tee|cat|logger|systemd-cat|ts|rotatelogs|cronolog|svlogd|multilog|pino-pretty)(?: |$)/;

/** A command from its program on, with no folder and no interpreter: `node /opt/yarn-1.22.js start` is `yarn start`. */
function fromProgram(command: string): string {
  const words = command.split(' ');
  const [program = '', ...rest] = words.slice(/^(?:node|php|perl)[\d.]*$/.test(basename(words[0] ?? '')) ? 1 : 0);
  const isScript = program !== words[0];
  const name = basename(program).replace(/^(yarn|pnpm|composer|np[mx])(?:-cli|-[\d.]+)?\.(?:[cm]?js|phar)$/, '$1');
  // A user's own `node time` or `perl make` is no wrapper.
  return isScript && name === program ? '' : [name, ...rest].join(' ');
}

/** Whether the command only starts another, which does the work. */
export function isWrapper(command: string): boolean {
  return [transparent, opaque].some((pattern) => pattern.test(fromProgram(command)));
}

export function holdsNoJob(command: string): boolean {
  return jobless.test(fromProgram(command));
}

export function refuseRemoteCommand(command: string): Refusal | null {
  const name = remote.exec(fromProgram(command))?.[0].trim();
  return name ? { refusal: `it runs behind ${name}, which passes no signal on; keep the worker where it runs` } : null;
}

function findWrapper(line: string): string | null {
  const words = line.replace(/["']/g, '').trim().split(/\s+/);
  let isProgram = true;
  for (const [at, word] of words.entries()) {
    const command = fromProgram(words.slice(at).join(' '));
    if (isShell(word) && /^-[a-z]*c[a-z]*$/.test(words[at + 1] ?? '')) {
      const script = words.slice(at + 2).join(' ');
      const last = /(?:^|[;&] ?)exec ((?:[^;&|]|>&)*)$/.exec(script)?.[1];
      return last ? findWrapper(last) : 'a shell';
    }
    if (isShell(word) || (isProgram && word.endsWith('.sh'))) return 'a shell script';
    const name = (opaque.exec(command) ?? remote.exec(command))?.[0].trim();
    if (name && isProgram) return name;
    // Between a transparent wrapper and its command come options, their values, variables and a user's name.
    const mayBeValue = /^(?:-(?!-$)|gosu|su-exec|setuidgid)/.test(basename(words[at - 1] ?? ''));
    isProgram &&= transparent.test(command) || mayBeValue || /^(?:-|\w+=|run$)/.test(word);
  }
  return null;
}

/** For a keeper on another machine, which can signal only the process that it started with this command line. */
export function refuseUnseenWrapper(commandLine: string): Refusal | null {
  const wrapper = findWrapper(commandLine);
  if (!wrapper) return null;
  const change = wrapper === 'a shell' ? 'put exec before the command' : 'start the worker itself';
  return {
    refusal: `it runs behind ${wrapper}, so from here a signal may miss the worker; run hivetop on that machine, or ${change}`,
  };
}
