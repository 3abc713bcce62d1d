import { closeSync } from 'node:fs';
import { isatty } from 'node:tty';

/** Node waits for a terminal to take each write, so a stalled link would stall a restart or a pool with it. */
export function setBlocking(stream: NodeJS.WriteStream, isBlocking: boolean): void {
  (stream as { _handle?: { setBlocking?(on: boolean): void } })._handle?.setBlocking?.(isBlocking);
}

/** Node aborts at exit when it cannot reset a terminal that has hung up, unless the descriptor is closed. */
export function exitQuietlyAfterHangUp(): void {
  const terminals = [0, 1, 2].filter(isatty);
  process.once('exit', () => {
    for (const descriptor of terminals) if (!isatty(descriptor)) closeSync(descriptor);
  });
}
