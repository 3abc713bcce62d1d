import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';

/**
 * Keeps the last line it was sent. When its input ends, the pool has died: each group in that line gets its stop
 * signal, and KILL if it is still there 30 s later.
 */
const script = `
trap '' INT TERM HUP QUIT
while read -r line; do groups=$line; done
for group in $groups; do kill -s "\${group%:*}" -- "-\${group#*:}"; kill -s CONT -- "-\${group#*:}"; done
seconds=0
while [ -n "$groups" ] && [ $((seconds += 1)) -le 30 ]; do
  sleep 1
  left=
  for group in $groups; do kill -s 0 -- "-\${group#*:}" && left="$left $group"; done
  groups=$left
done
for group in $groups; do kill -s KILL -- "-\${group#*:}"; done
`;

const forgetMs = 100;

/** A small shell process that stops the workers of a pool that was killed and could not do so itself. */
export class Guardian {
  readonly #signals = new Map<number, string>();
  #shell: ChildProcess | undefined;
  #telling = false;
  #forgetting: NodeJS.Timeout | undefined;

  watch(group: number, signal: string): void {
    this.#signals.set(group, signal);
    this.#tell();
  }

  forget(group: number): void {
    this.#signals.delete(group);
    // The shell reads a byte at a time, so a whole list for each worker of a large pool that drains would take seconds.
    this.#forgetting ??= setTimeout(() => {
      this.#forgetting = undefined;
      this.#tell();
    }, forgetMs);
  }

  close(): void {
    clearTimeout(this.#forgetting);
    this.#shell?.stdin?.end('\n');
  }

  /** Once for all workers that start together. */
  #tell(): void {
    if (this.#telling) return;
    this.#telling = true;
    queueMicrotask(() => {
      this.#telling = false;
      this.#shell ??= this.#start();
      this.#shell.stdin?.write(`${Array.from(this.#signals, ([group, signal]) => `${signal}:${group}`).join(' ')}\n`);
    });
  }

  #start(): ChildProcess {
    const shell = spawn('/bin/sh', ['-c', script, 'hivetop-guardian'], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
      env: { PATH: process.env.PATH },
    });
    // An image with no shell is a container, and there the workers end with it anyway.
    shell.on('error', () => {}).unref();
    (shell.stdin as Socket | null)?.on('error', () => {}).unref();
    return shell;
  }
}
