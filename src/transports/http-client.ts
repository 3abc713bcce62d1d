import { type Agent, type IncomingMessage, type RequestOptions, request } from 'node:http';

const maxBodyBytes = 64 * 2 ** 20;
/** A smaller reply comes all at once, and says nothing of the link. */
const leastTimedBytes = 8192;

/** Only a 200 has its body read. */
export type HttpReply = { readonly status: number; readonly body: string };

export function isNotHttp(error: unknown): boolean {
  return String((error as NodeJS.ErrnoException).code).startsWith('HPE_');
}

/** Requests to one server, on connections that `agent` keeps open. */
export class HttpClient {
  /** The two ends of the last connection have one address, or it is a unix socket. */
  mayBeLocal = false;
  bytesReceived = 0;
  #closed = false;
  /** In bytes a second, from the first byte of a large reply to its last. */
  #speeds: readonly number[] = [];

  constructor(
    private readonly agent: Agent,
    private readonly server: RequestOptions,
  ) {}

  /** The best of the last few readings, since a busy server slows some replies. Infinite until there is one. */
  get bytesPerSec(): number {
    return this.#speeds.length > 0 ? Math.max(...this.#speeds) : Number.POSITIVE_INFINITY;
  }

  get(path: string): Promise<HttpReply> {
    return this.#send({ path });
  }

  postXml(path: string, xml: string): Promise<HttpReply> {
    return this.#send({ path, method: 'POST', headers: { 'Content-Type': 'text/xml' } }, xml);
  }

  close(): void {
    this.#closed = true;
    this.agent.destroy();
  }

  #send(options: RequestOptions, content?: string): Promise<HttpReply> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw new Error('the connection was lost');
      const read = (response: IncomingMessage): void => {
        const { localAddress, remoteAddress } = response.socket;
        this.mayBeLocal = localAddress === remoteAddress || Boolean(remoteAddress?.startsWith('127.'));
        const { statusCode: status = 0 } = response;
        const pieces: Buffer[] = [];
        let size = 0;
        const began = performance.now();
        response.on('error', reject).on('end', () => {
          if (size >= leastTimedBytes)
            this.#speeds = [...this.#speeds.slice(-3), (size * 1000) / (performance.now() - began)];
          resolve({ status, body: Buffer.concat(pieces).toString() });
        });
        response.on('data', (piece: Buffer) => {
          size += piece.length;
          this.bytesReceived += piece.length;
          if (size <= maxBodyBytes) pieces.push(piece);
          else response.destroy(new Error(`a reply is larger than ${maxBodyBytes / 2 ** 20} MiB`));
        });
        if (status === 200) return;
        resolve({ status, body: '' });
        response.destroy();
      };
      request({ ...this.server, ...options, agent: this.agent }, read)
        .on('error', reject)
        .end(content);
    });
  }
}
