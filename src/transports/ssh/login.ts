import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { existsSync, mkdtempSync, writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { getOrAdd } from '../../collections.ts';
import { RefusedError, SourceError } from '../../errors.ts';
import type { Place } from '../../model/machine.ts';
import { endOf, runHere, startDetached } from '../../process/commands.ts';
import { cleanName } from '../../text/clean.ts';
import { sleep } from '../../time.ts';
import type { Destination } from './destination.ts';
import { explainForward, explainSsh, lastLine, unaskedPrompt } from './reasons.ts';

/**
 * Runs ssh until its own input closes, which it does however hivetop ends, and then removes the sockets.
 * A Ctrl-C is meant for hivetop, which may still need the login to finish a step.
 */
const guard = `trap '' INT QUIT HUP PIPE; trap : TERM; folder=$1; shift; exec 3<&0
"$@" </dev/null 3<&- &
ssh=$!
{ read -r _ <&3; kill $ssh; } >/dev/null 2>&1 &
wait $ssh; kill $! 2>/dev/null; rm -rf "$folder"`;

/** BatchMode does not reach a jump host's ssh, which would try an empty password and may get the account locked. */
const refusePrompt = `#!/bin/sh
[ "$SSH_ASKPASS_PROMPT" = none ] && exit
printf '${unaskedPrompt} %s\\n' "$1" | head -n 1 >&2; kill $PPID
`;

const options = (...settings: string[]): string[] => settings.flatMap((setting) => ['-o', setting]);

/** What the user's config sets up for a login at the keyboard is left out. */
const plain = [
  ...['-T', '-a', '-x', '-C'],
  ...options('ClearAllForwardings=yes', 'RemoteCommand=none', 'PermitLocalCommand=no', 'LogLevel=INFO'),
  ...options('ControlPersist=no', 'ServerAliveInterval=2', 'ServerAliveCountMax=5'),
];

/** A socket's path may have about 100 bytes, and ssh reads ":" and "%" in it. */
function makeFolder(): string {
  return mkdtempSync(join(/^[\w/.-]{1,60}$/.test(tmpdir()) ? tmpdir() : '/tmp', 'hivetop-ssh-'));
}

/** ssh would wait for minutes, unless its config says otherwise. A proxy, such as a cloud's, is slow to start. */
async function connectTimeout(destination: Destination): Promise<string[]> {
  const { code, stdout, stderr } = await runHere(['ssh', '-G', ...destination.words]).catch((error) => {
    throw error.code === 'ENOENT' ? new RefusedError('ssh is not installed, or not on the PATH') : error;
  });
  if (code !== 0) throw new RefusedError(`ssh: ${cleanName(stderr.trim().split(/\r?\n/)[0] ?? '', 300)}`);
  if (/^connecttimeout \d/m.test(stdout)) return [];
  return options(`ConnectTimeout=${/^proxy(?:command|jump) /m.test(stdout) ? 15 : 4}`);
}

/** Whether the program keeps hivetop from exiting. */
export function setAwaited(child: ChildProcessWithoutNullStreams, isAwaited: boolean): void {
  for (const handle of [child, ...(child.stdio as unknown as Socket[])]) handle[isAwaited ? 'ref' : 'unref']();
}

/** One unbroken login through the user's own ssh. Forwards and sessions share its connection. */
export class Login {
  /** Aborts when the login has ended, with a SourceError that says why. */
  readonly ended: AbortSignal;
  readonly #folder = makeFolder();
  readonly #control = join(this.#folder, 'ssh');
  readonly #unasked = { SSH_ASKPASS: join(this.#folder, 'prompt'), SSH_ASKPASS_REQUIRE: 'force' };
  readonly #guard: ChildProcessWithoutNullStreams;
  readonly #forwards = new Map<string, Promise<Place>>();
  #sockets = 0;
  #failedForward: { readonly at: number; readonly reason: string } | undefined;

  /** With `mayPrompt`, ssh asks its questions on the terminal. Throws a SourceError with ssh's reason. */
  static async open(destination: Destination, mayPrompt: boolean, cancel: AbortSignal): Promise<Login> {
    const login = new Login(destination, await connectTimeout(destination), mayPrompt);
    const show = (text: string): unknown => process.stderr.write(text);
    if (mayPrompt) login.#guard.stderr.on('data', show);
    // ssh makes its control socket once it is logged in.
    while (!existsSync(login.#control) && !login.ended.aborted && !cancel.aborted) await sleep(5);
    login.#guard.stderr.off('data', show);
    setAwaited(login.#guard, false);
    if (cancel.aborted) login.close();
    login.ended.throwIfAborted();
    return login;
  }

  private constructor(
    private readonly destination: Destination,
    private readonly timeout: readonly string[],
    mayPrompt: boolean,
  ) {
    writeFileSync(this.#unasked.SSH_ASKPASS, refusePrompt, { mode: 0o700 });
    const master = ['-N', ...options('ControlMaster=yes', ...(mayPrompt ? [] : ['BatchMode=yes']))];
    const words = ['-c', guard, 'hivetop-ssh', this.#folder, ...this.#command(master)];
    this.#guard = mayPrompt ? spawn('/bin/sh', words) : startDetached(['/bin/sh', ...words], { env: this.#unasked });
    const ending = new AbortController();
    this.ended = ending.signal;
    void endOf(this.#guard).then(({ stderr }) => ending.abort(explainSsh(stderr, destination)));
    this.#guard.stdout.resume();
    this.#guard.stderr.on('data', (text: string) => {
      const reason = /^channel \d+: open failed: (.*)/m.exec(text)?.[1];
      if (reason) this.#failedForward = { at: performance.now(), reason };
    });
  }

  /** A socket in a private folder. A local port would be open to every user of this machine. */
  forward(place: Place): Promise<Place> {
    const target = 'host' in place ? `[${place.host}]:${place.port}` : place.socketPath.replace(/[\\:[]/g, '\\$&');
    return getOrAdd(this.#forwards, target, async () => {
      const socketPath = join(this.#folder, String(this.#sockets++));
      const request = ['-F', '/dev/null', '-S', this.#control, '-O', 'forward', '-L', `${socketPath}:${target}`];
      const { code, stderr } = await runHere(['ssh', ...request, '--', 'host']);
      if (code === 0) return { socketPath };
      this.#forwards.delete(target);
      throw new SourceError(`ssh: ${lastLine(stderr)}`);
    });
  }

  /** A forwarded connection opens here and then closes, and only ssh hears why. */
  forwardFailureSince(time: number): string | null {
    return this.#failedForward && this.#failedForward.at >= time ? explainForward(this.#failedForward.reason) : null;
  }

  /**
   * Starts a POSIX shell there, which reads its commands from its input, so that the account's own shell sees none.
   * When the server allows this connection no further session, ssh logs in anew for it.
   */
  startShell(): ChildProcessWithoutNullStreams {
    const words = [...this.#command(options('ControlMaster=no', 'BatchMode=yes')), 'exec sh'];
    return startDetached(words, { env: this.#unasked });
  }

  close(): void {
    setAwaited(this.#guard, true);
    this.#guard.stdin.destroy();
  }

  #command(own: readonly string[]): string[] {
    return ['ssh', '-S', this.#control, ...own, ...plain, ...this.timeout, ...this.destination.words];
  }
}
