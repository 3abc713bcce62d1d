import type { Socket } from 'node:net';
import { type HttpReply, HttpReplyReader } from './http-reply.ts';

export type HttpServer = {
  /** For the Host header. */
  readonly host: string;
  /** `user:password`. */
  readonly auth: string | null;
  connect(): Socket;
};

type Exchange = {
  readonly reader: HttpReplyReader;
  readonly resolve: (reply: HttpReply) => void;
  readonly reject: (error: unknown) => void;
};

/** HTTP/1.1 to one server, on connections that are kept open. node:http takes four times the CPU for each poll. */
export class HttpClient {
  readonly #headers: string;
  /** Null for a connection that is idle. */
  readonly #exchanges = new Map<Socket, Exchange | null>();
  #closed = false;

  constructor(private readonly server: HttpServer) {
    const login = server.auth === null ? '' : `Authorization: Basic ${Buffer.from(server.auth).toString('base64')}\r\n`;
    this.#headers = `Host: ${server.host}\r\n${login}`;
  }

  get(path: string): Promise<HttpReply> {
    return this.#send(`GET ${path} HTTP/1.1\r\n${this.#headers}\r\n`);
  }

  postXml(path: string, xml: string): Promise<HttpReply> {
    const content = `Content-Type: text/xml\r\nContent-Length: ${Buffer.byteLength(xml)}\r\n\r\n${xml}`;
    return this.#send(`POST ${path} HTTP/1.1\r\n${this.#headers}${content}`);
  }

  close(): void {
    this.#closed = true;
    for (const socket of this.#exchanges.keys()) this.#drop(socket, new Error('the connection was lost'));
  }

  #send(request: string): Promise<HttpReply> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw new Error('the connection was lost');
      const socket = this.#idleSocket();
      this.#exchanges.set(socket, { reader: new HttpReplyReader(), resolve, reject });
      socket.write(request);
    });
  }

  #idleSocket(): Socket {
    for (const [socket, exchange] of this.#exchanges) if (!exchange) return socket;
    const socket = this.server.connect().setNoDelay();
    const hungUp = Object.assign(new Error('the server closed the connection'), { code: 'ECONNRESET' });
    return socket
      .on('data', (piece: Buffer) => this.#take(socket, piece))
      .on('error', (error) => this.#drop(socket, error))
      .on('end', () => {
        const exchange = this.#exchanges.get(socket);
        const reply = exchange?.reader.end();
        if (reply) exchange?.resolve(reply);
        this.#drop(socket, hungUp);
      });
  }

  #take(socket: Socket, piece: Buffer): void {
    const exchange = this.#exchanges.get(socket);
    try {
      const reply = exchange?.reader.push(piece);
      if (reply === null) return;
      if (reply) exchange?.resolve(reply);
      if (exchange?.reader.reusable) this.#exchanges.set(socket, null);
      else this.#drop(socket, null);
    } catch (error) {
      this.#drop(socket, error);
    }
  }

  #drop(socket: Socket, cause: unknown): void {
    this.#exchanges.get(socket)?.reject(cause);
    this.#exchanges.delete(socket);
    socket.destroy();
  }
}
