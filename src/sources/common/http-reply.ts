export const maxBodyBytes = 64 * 2 ** 20;
const maxHeadBytes = 65_536;

export type HttpReply = { readonly status: number; readonly body: string };

export class NotHttp extends Error {}

export class TooLarge extends Error {
  constructor() {
    super(`a reply is larger than ${maxBodyBytes / 2 ** 20} MiB`);
  }
}

/** Reads one HTTP/1 reply from its pieces. Only a 200 is read to its end. */
export class HttpReplyReader {
  /** The connection may carry another request. */
  reusable = false;
  #next: 'head' | 'body' | 'chunk size' | 'chunk' | 'trailer' = 'head';
  /** The start of a line, or of the head, whose end has not come. */
  #held: Buffer | null = null;
  /** Of the body or the chunk. Infinite for a body that ends with the connection. */
  #left = 0;
  #size = 0;
  readonly #parts: Buffer[] = [];

  /** Gives the reply once it is whole. */
  push(piece: Buffer): HttpReply | null {
    const data = this.#held ? Buffer.concat([this.#held, piece]) : piece;
    this.#held = null;
    for (let at = 0; ; ) {
      if (this.#next === 'body' || this.#next === 'chunk') {
        at += this.#keep(data.subarray(at, at + Math.min(data.length, this.#left)));
        if (this.#left > 0) return null;
        if (this.#next === 'body') return this.#whole();
        this.#next = 'chunk size';
      }
      const ending = this.#next === 'head' ? '\r\n\r\n' : '\r\n';
      const end = data.indexOf(ending, at);
      if (this.#next === 'head' && !'HTTP/1.'.startsWith(data.toString('latin1', 0, 7))) throw new NotHttp();
      if (end < 0) {
        if (data.length - at > maxHeadBytes) throw new NotHttp();
        this.#held = data.subarray(at);
        return null;
      }
      const reply = this.#read(data.toString('latin1', at, end));
      if (reply) return reply;
      at = end + ending.length;
    }
  }

  /** For when the server has closed the connection. */
  end(): HttpReply | null {
    return this.#left === Number.POSITIVE_INFINITY ? this.#whole() : null;
  }

  #read(text: string): HttpReply | null {
    if (this.#next === 'head') return this.#readHead(text);
    if (this.#next === 'trailer') return text === '' ? this.#whole() : null;
    // The line end after a chunk.
    if (text === '') return null;
    if (!/^[\da-f]{1,12}(?:;|\s*$)/i.test(text)) throw new NotHttp();
    this.#left = Number.parseInt(text, 16);
    this.#next = this.#left === 0 ? 'trailer' : 'chunk';
    return null;
  }

  #readHead(head: string): HttpReply | null {
    const status = Number(head.slice(9, 12));
    if (!(status >= 100)) throw new NotHttp();
    if (status !== 200) return { status, body: '' };
    const isChunked = /^transfer-encoding:.*chunked/im.test(head);
    const length = /^content-length:\s*(\d+)/im.exec(head)?.[1];
    if (Number(length) > maxBodyBytes) throw new TooLarge();
    this.#next = isChunked ? 'chunk size' : 'body';
    if (!isChunked) this.#left = Number(length ?? Number.POSITIVE_INFINITY);
    this.reusable = (isChunked || length !== undefined) && !/^HTTP\/1\.0|^connection:\s*close/im.test(head);
    return null;
  }

  #keep(part: Buffer): number {
    this.#size += part.length;
    if (this.#size > maxBodyBytes) throw new TooLarge();
    this.#left -= part.length;
    this.#parts.push(part);
    return part.length;
  }

  #whole(): HttpReply {
    return { status: 200, body: Buffer.concat(this.#parts).toString() };
  }
}
