import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { describeError, RefusedError, SourceError } from '../../../errors.ts';
import type { Machine } from '../../../model/machine.ts';
import { cleanName } from '../../../text/clean.ts';
import { parseFields } from '../../../text/wire.ts';
import { encodeFrame, FrameReader } from './frames.ts';

/** pm2 understood a call and turned it down. */
export class Rejection extends SourceError {}

const socketErrors: Readonly<Record<string, string>> = {
  ENOENT: 'pm2 is not running there; name its PM2_HOME, as in pm2:///home/deploy/.pm2',
  ECONNREFUSED: 'pm2 is not running there, and has left its socket behind',
  EACCES: 'permission denied; run hivetop as the user who runs pm2',
  ENOTDIR: "that is no folder; name pm2's home, as in pm2:///home/deploy/.pm2",
};

type Waiting = { resolve(result: unknown): void; reject(error: Error): void };

/** The two sockets of one pm2 daemon: calls, and events. Connecting to them starts no daemon. */
export class Link {
  bytesReceived = 0;
  readonly #sockets: Socket[] = [];
  readonly #waiting = new Map<string, Waiting>();
  #lastId = 0;
  #failure: Error | null = null;

  constructor(
    private readonly machine: Machine,
    readonly home: string,
  ) {}

  open(abort: AbortSignal): Promise<void> {
    return this.#connect('rpc.sock', abort, ([body, id]) => this.#answer(String(id), String(body)));
  }

  /** `body` is JSON. Most events are of no interest, so it is left to the listener to parse. */
  listen(abort: AbortSignal, listener: (name: string, body: Buffer) => void): Promise<void> {
    return this.#connect('pub.sock', abort, ([name, body]) => body && listener(String(name), body));
  }

  /** pm2 takes calls in the order that they were made. */
  call(method: string, argument: unknown = {}): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#failure) return reject(this.#failure);
      const id = String(++this.#lastId);
      this.#waiting.set(id, { resolve, reject });
      this.#sockets[0]?.write(encodeFrame([{ type: 'call', method, args: [argument] }, id]));
    });
  }

  close(failure: Error = new SourceError('pm2 closed the connection')): void {
    this.#failure ??= failure;
    for (const socket of this.#sockets) socket.destroy();
    for (const { reject } of this.#waiting.values()) reject(this.#failure);
    this.#waiting.clear();
  }

  async #connect(name: string, signal: AbortSignal, take: (parts: Buffer[]) => unknown): Promise<void> {
    try {
      const place = await this.machine.reach({ socketPath: `${this.home}/${name}` });
      const socket = connect('socketPath' in place ? { path: place.socketPath } : place);
      this.#sockets.push(socket);
      const reader = new FrameReader();
      socket.on('data', (piece) => {
        // A flood of output must not hide a daemon that answers no call.
        if (socket === this.#sockets[0]) this.bytesReceived += piece.length;
        try {
          for (const frame of reader.push(piece)) take(frame);
        } catch (error) {
          this.close(error as Error);
        }
      });
      await once(socket, 'connect', { signal });
      socket.on('error', () => this.close()).on('close', () => this.close());
    } catch (error) {
      if (error instanceof SourceError) throw error;
      const { code = '' } = error as NodeJS.ErrnoException;
      const message = `${cleanName(this.home)}: ${socketErrors[code] ?? describeError(error)}`;
      throw code === 'EACCES' ? new RefusedError(message) : new SourceError(message);
    }
  }

  #answer(id: string, body: string): void {
    const waiting = this.#waiting.get(id);
    const { args, error } = parseFields(body) ?? {};
    this.#waiting.delete(id);
    if (Array.isArray(args)) waiting?.resolve(args[0]);
    else waiting?.reject(new Rejection(`pm2: ${typeof error === 'string' ? cleanName(error) : 'unreadable answer'}`));
  }
}
