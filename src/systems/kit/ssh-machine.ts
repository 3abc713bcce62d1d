import { RefusedError, SourceError } from '../../errors.ts';
import type {
  CommandOptions,
  CommandResult,
  CommandStream,
  Machine,
  Place,
  SignalResult,
} from '../../model/machine.ts';
import type { ProcessTable } from '../../model/process.ts';
import { execLine, quote } from '../../process/commands.ts';
import { ShellProcesses } from '../../process/remote/processes.ts';
import { cleanName } from '../../text/clean.ts';
import type { Destination } from '../../transports/ssh/destination.ts';
import type { Login } from '../../transports/ssh/login.ts';
import { LoginKeeper } from '../../transports/ssh/login-keeper.ts';
import { type ShellResult, Shells } from '../../transports/ssh/shell.ts';
import { RemoteClock } from './remote-clock.ts';
import { waitAtMost } from './wait-at-most.ts';

/** A busy host is slow to start a shell, and a forced command may never answer. A late one is used as soon as it does. */
const firstAnswerMs = 15_000;
const clockEveryMs = 30_000;

const factsScript = 'uname -n; id -u; [ -r /proc/self/stat ] && echo linux || echo other; env';
const exitCodes = { missing: 2, forbidden: 13 } as const;

/** Exits with one of `exitCodes` unless `test` holds for the path. A folder that is closed to us hides what is in it. */
function checkPath(path: string, test: '-r' | '-w'): string {
  return `p=${quote(path)}; [ ${test} "$p" ] || { [ -e "$p" ] && exit ${exitCodes.forbidden}
until [ -e "$p" ]; do p=$(dirname -- "$p"); done; [ -x "$p" ] && exit ${exitCodes.missing}; exit ${exitCodes.forbidden}; }`;
}

function systemError(code: 'ENOENT' | 'EACCES', path: string): Error {
  return Object.assign(new Error(`${code}: ${cleanName(path)}`), { code, path });
}

function throwIfUnusable({ code }: ShellResult, path: string): void {
  if (code === exitCodes.missing) throw systemError('ENOENT', path);
  if (code === exitCodes.forbidden) throw systemError('EACCES', path);
}

/** Another machine, through SSH. It outlives its logins. */
export class SshMachine implements Machine {
  readonly isLocal = false;
  host: string;
  uid: number | null = null;
  whyNoShell: string | null;
  readonly clock = new RemoteClock();
  readonly logins: LoginKeeper;
  readonly shell: NonNullable<Machine['shell']>;
  #shells: Shells | undefined;
  #variables = new Map<string | undefined, string | undefined>();
  readonly #processes = new ShellProcesses(async (script) => (await this.#run(script)).stdout.toString());

  constructor(readonly destination: Destination) {
    this.host = destination.host;
    this.whyNoShell = `ssh has not logged in to ${destination.name} yet`;
    this.logins = new LoginKeeper(destination, (login) => this.#begin(login));
    this.shell = {
      run: async (script) => (await this.#run(script)).stdout,
      bytesReceived: () => this.#shells?.bytesReceived ?? 0,
    };
  }

  get home(): string {
    const home = this.variable('HOME');
    if (home) return home;
    throw new RefusedError(`${this.whyNoShell ?? 'HOME is not set there'}; write the full path in the URL`);
  }

  variable(name: string): string | undefined {
    return this.#variables.get(name);
  }

  async reach(place: Place): Promise<Place> {
    const login = await this.logins.connect();
    if ('socketPath' in place && this.whyNoShell === null)
      throwIfUnusable(await this.#run(checkPath(place.socketPath, '-w')), place.socketPath);
    return login.forward(place);
  }

  async run(words: readonly string[], options: CommandOptions & { input?: string } = {}): Promise<CommandResult> {
    const { input, env, signal } = options;
    const script = `${input === undefined ? '' : `printf %s ${quote(input)} | `}{ ${execLine(words, env)}; }`;
    const { code, stdout, stderr } = await this.#run(script, signal);
    if (code === 127 && stderr.includes(`${words[0]}: `)) throw systemError('ENOENT', words[0] ?? '');
    return { code, stdout: stdout.toString(), stderr };
  }

  stream(words: readonly string[], options: CommandOptions = {}): CommandStream {
    return this.#needShells().stream(words, options);
  }

  processes(roots: readonly number[], { forStop = false } = {}): Promise<ProcessTable> {
    return this.#processes.read(roots, forStop);
  }

  signal(pid: number, signal: number): Promise<SignalResult> {
    return this.#processes.signal(pid, signal);
  }

  async readFile(path: string): Promise<string> {
    const result = await this.#run(`${checkPath(path, '-r')}; cat -- "$p"`);
    throwIfUnusable(result, path);
    if (result.code !== 0) throw new SourceError(cleanName(result.stderr));
    return result.stdout.toString();
  }

  #needShells(): Shells {
    if (this.whyNoShell !== null || !this.#shells) throw new RefusedError(this.whyNoShell ?? '');
    return this.#shells;
  }

  async #run(script: string, signal?: AbortSignal): Promise<ShellResult> {
    return this.#needShells().run(script, signal);
  }

  async #begin(login: Login): Promise<void> {
    const shells = new Shells(login);
    this.#shells = shells;
    const noShell = (reason: string): void => {
      this.whyNoShell = `${this.destination.name} allows forwarding but no shell (${reason})`;
    };
    noShell(`no command was answered in ${firstAnswerMs / 1000} s`);
    const learnt = this.#learn(shells, login.ended).catch((error: Error) => {
      if (!login.ended.aborted) noShell(error.message);
    });
    await waitAtMost(firstAnswerMs, learnt);
  }

  async #learn(shells: Shells, ended: AbortSignal): Promise<void> {
    const [host = '', uid, kind, ...variables] = (await shells.run(factsScript)).stdout.toString().split('\n');
    const readClock = async (): Promise<void> => {
      const askedAt = Date.now();
      // Only GNU's date knows the nanoseconds.
      const time = /^\d+(\.\d+)?/.exec((await shells.run('date +%s.%N')).stdout.toString());
      if (time) this.clock.observe(Number(time[0]) * 1000, { askedAt, resolutionMs: time[1] ? 0 : 1000 });
    };
    await readClock();
    const timer = setInterval(() => readClock().catch(() => {}), clockEveryMs).unref();
    ended.addEventListener('abort', () => clearInterval(timer));
    this.host = cleanName(host) || this.host;
    this.uid = uid ? Number(uid) : null;
    this.#variables = new Map(variables.map((line) => line.split(/=(.*)/, 2) as [string, string]));
    this.whyNoShell =
      kind === 'linux' ? null : `${this.destination.name} does not run Linux, so only its ports are used`;
  }
}
