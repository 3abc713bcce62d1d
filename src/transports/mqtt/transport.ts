import { connect, type Socket } from 'node:net';
import { Duplex } from 'node:stream';
import type { Place } from '../../model/machine.ts';
import { socketOptions } from '../sockets.ts';
import type { PublishFastPath } from './publish-fast-path.ts';

const bufferBytes = 1 << 20;
/** Enough for the handshake and the first answers, which a one-shot command is waiting for. */
const unpacedMs = 1000;

/** After a read this large, more may be held up behind the receive window. */
const backlogBytes = 32_768;
/** A rest lets about this much gather, at the pace of the last one. The broker's buffers must never fill meanwhile. */
const batchBytes = 262_144;
const longestRestMs = 100;
/** Messages further apart than this need no batching, and the end of a rest would only be one more waking. */
const quietMs = 50;

/** Gives each batch of bytes to `take`, which must not keep the buffer. */
export type OpenSocket = (take: (bytes: Buffer) => void) => Socket;

/** A broker sends each message by itself, and waking up for every one costs several times more than parsing it. */
export function pacedSocket(place: Place): OpenSocket {
  return (take) => {
    const buffer = Buffer.allocUnsafe(bufferBytes);
    const pacedFrom = performance.now() + unpacedMs;
    let rest: NodeJS.Timeout | undefined;
    let batch = { since: performance.now(), bytes: 0 };
    let waitingSince = 0;
    const callback = (bytes: number): boolean => {
      const now = performance.now();
      const rests = now > pacedFrom && bytes < backlogBytes && now - waitingSince < quietMs;
      waitingSince = now;
      batch.bytes += bytes;
      if (rests) {
        const restMs = Math.min(longestRestMs, ((now - batch.since) * batchBytes) / batch.bytes);
        rest = setTimeout(() => socket.resume(), restMs);
        waitingSince += restMs;
      }
      if (bytes < backlogBytes) batch = { since: now, bytes: 0 };
      take(buffer.subarray(0, bytes));
      return !rests;
    };
    const socket = connect({ ...socketOptions(place), noDelay: true, onread: { buffer, callback } });
    return socket.on('close', () => clearTimeout(rest));
  };
}

/** The stream under MQTT.js. */
export class Transport extends Duplex {
  /** Set between two packets. MQTT.js then gets only what it lets through. */
  fastPath: PublishFastPath | null = null;
  readonly #socket: Socket;

  constructor(open: OpenSocket) {
    super({ allowHalfOpen: false });
    this.#socket = open((bytes) => {
      for (const packet of this.fastPath?.filter(bytes) ?? [bytes]) this.push(Buffer.from(packet));
    });
    this.#socket.on('error', (error) => this.destroy(error)).on('close', () => this.destroy());
  }

  get bytesRead(): number {
    return this.#socket.bytesRead;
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
