import { closeSync, constants, openSync, readSync, statSync } from 'node:fs';

const scratch = Buffer.allocUnsafeSlow(65_536);
const mostReadsPerCall = 64;

/**
 * Keeps the pipes of a process's output open for reading. A keeper closes its end once its own process has gone,
 * and a child that then prints would be ended by SIGPIPE in mid-job. Holds nothing where there is no /proc.
 */
export class HeldOutput {
  readonly #descriptors: number[] = [];

  constructor(pid: number) {
    for (const path of [1, 2].map((fd) => `/proc/${pid}/fd/${fd}`)) {
      try {
        if (statSync(path).isFIFO()) this.#descriptors.push(openSync(path, constants.O_RDONLY | constants.O_NONBLOCK));
      } catch {
        // It has gone, or is another user's.
      }
    }
  }

  /** Empties the pipes, so that no writer waits. Call it only once the keeper has stopped reading. */
  discard(): void {
    for (const descriptor of this.#descriptors) {
      try {
        for (let reads = 0; reads < mostReadsPerCall && readSync(descriptor, scratch) > 0; ) reads++;
      } catch {
        // The pipe is empty.
      }
    }
  }

  close(): void {
    for (const descriptor of this.#descriptors.splice(0)) closeSync(descriptor);
  }
}
