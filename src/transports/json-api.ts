import { type Agent, type IncomingMessage, type RequestOptions, request } from 'node:http';
import { SourceError } from '../errors.ts';
import { cleanName } from '../text/clean.ts';
import { type Fields, parseFields } from '../text/wire.ts';

const maxBodyBytes = 64 * 2 ** 20;

export type Request = {
  readonly method?: 'POST' | 'PATCH' | 'DELETE';
  /** What is undefined is left out. */
  readonly query?: Readonly<Record<string, string | number | boolean | undefined>>;
  readonly body?: unknown;
  readonly signal?: AbortSignal;
};

/** The server answered, and said no. */
export class ApiError extends SourceError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** For `catch`: gives null for a reply with one of these statuses, and throws any other error again. */
export function nullOn(...statuses: number[]): (error: unknown) => null {
  return (error) => {
    if (hasStatus(error, ...statuses)) return null;
    throw error;
  };
}

/** An HTTP server that speaks JSON, streams its changes, and words its errors as `{message}`. */
export class JsonApi {
  /** Put before every path. */
  prefix = '';
  /** Of whole replies. A stream that goes on says nothing of a request that hangs. */
  bytesReceived = 0;
  #closed = false;

  constructor(
    private readonly agent: Agent,
    private readonly server: RequestOptions,
  ) {}

  /** Resolves once the reply has begun. Throws an ApiError for a status from 400 on. */
  async open(path: string, { method, query = {}, body, signal }: Request = {}): Promise<IncomingMessage> {
    if (this.#closed) throw new SourceError('the connection was lost');
    const params = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, `${value}`]]));
    const options: RequestOptions = {
      ...this.server,
      agent: this.agent,
      method,
      signal,
      path: `${this.prefix}${path}${params.length > 0 ? `?${new URLSearchParams(params as [string, string][])}` : ''}`,
    };
    const content = body === undefined ? '' : JSON.stringify(body);
    options.headers = {
      'Content-Type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      'Content-Length': Buffer.byteLength(content),
    };
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      request(options, resolve).on('error', reject).end(content);
    });
    const { statusCode = 0 } = reply;
    if (statusCode < 400) return reply;
    const text = await this.read(reply);
    const message = parseFields(text)?.message ?? text;
    throw new ApiError(
      statusCode,
      cleanName(`${typeof message === 'string' ? message.trim() : ''}`) || `HTTP ${statusCode}`,
    );
  }

  /** The whole reply. Undefined for one that is no JSON. */
  async call(path: string, options?: Request): Promise<unknown> {
    return parseFields(`{"reply":${await this.read(await this.open(path, options))}}`)?.reply;
  }

  close(): void {
    this.#closed = true;
    this.agent.destroy();
  }

  async read(reply: IncomingMessage): Promise<string> {
    const pieces: Buffer[] = [];
    let size = 0;
    for await (const piece of reply as AsyncIterable<Buffer>) {
      size += piece.length;
      this.bytesReceived += piece.length;
      if (size > maxBodyBytes) throw new SourceError(`a reply is larger than ${maxBodyBytes / 2 ** 20} MiB`);
      pieces.push(piece);
    }
    return Buffer.concat(pieces).toString();
  }
}

/** The objects of a stream that has one to a line. */
export async function* jsonLines(reply: IncomingMessage): AsyncGenerator<Fields> {
  let rest = '';
  for await (const piece of reply.setEncoding('utf8') as AsyncIterable<string>) {
    const lines = piece.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    if (rest.length > maxBodyBytes) throw new SourceError(`an event is larger than ${maxBodyBytes / 2 ** 20} MiB`);
    for (const line of lines) {
      const fields = parseFields(line);
      if (fields) yield fields;
    }
  }
}
