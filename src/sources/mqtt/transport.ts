import { connect, type Socket } from 'node:net';
import { Duplex } from 'node:stream';
import type { Sieve } from './sieve.ts';

const bufferBytes = 1 << 20;
/** Enough for the handshake and the first answers, which a one-shot command is waiting for. */
const unpacedMs = 1000;

/** How long to let bytes gather after a read of this size. The broker's buffers must never fill meanwhile. */
function restMs(bytes: number): number {
  if (bytes === bufferBytes) return 0;
  return bytes < 64_000 ? 100 : 40;
}

/** Gives each batch of bytes to `take`, which must not keep the buffer. */
export type OpenSocket = (take: (bytes: Buffer) => void) => Socket;

/** A broker sends each message by itself, and waking up for every one costs several times more than parsing it. */
export function pacedSocket(host: string, port: number): OpenSocket {
  return (take) => {
    const buffer = Buffer.allocUnsafe(bufferBytes);
    const pacedFrom = performance.now() + unpacedMs;
    let rest: NodeJS.Timeout | undefined;
    const callback = (bytes: number): boolean => {
      const ms = performance.now() > pacedFrom ? restMs(bytes) : 0;
      if (ms > 0) rest = setTimeout(() => socket.resume(), ms);
      take(buffer.subarray(0, bytes));
      return ms === 0;
    };
    const socket = connect({ host, port, noDelay: true, onread: { buffer, callback } });
    return socket.on('close', () => clearTimeout(rest));
  };
}

/** The stream under MQTT.js. */
export class Transport extends Duplex {
  /** Set between two packets. MQTT.js then gets only what it lets through. */
  sieve: Sieve | null = null;
  readonly #socket: Socket;

  constructor(open: OpenSocket) {
    super({ allowHalfOpen: false });
    this.#socket = open((bytes) => {
      for (const packet of this.sieve?.sift(bytes) ?? [bytes]) this.push(Buffer.from(packet));
    });
    this.#socket.on('error', (error) => this.destroy(error)).on('close', () => this.destroy());
  }

  /** MQTT.js handles all it is given before the next read, so nothing piles up here. */
  override _read(): void {}

  override _writev(chunks: readonly { chunk: Buffer }[], done: (error?: Error | null) => void): void {
    this.#socket.write(Buffer.concat(chunks.map(({ chunk }) => chunk)), done);
  }

  override _final(done: () => void): void {
    this.#socket.end(done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#socket.destroy();
    done(error);
  }
}
