import { RefusedError, SourceError } from '../../../errors.ts';
import { cleanName } from '../../../text/clean.ts';

export type Reply = {
  /** The first word of the reply, such as OK or NOT_FOUND. */
  readonly status: string;
  /** The job's id, where the reply names one. */
  readonly id: string | null;
  /** Of a job, only the first `maxJobBytes`. */
  readonly body: string;
  /** The length of the whole body. */
  readonly bytes: number;
  /** The whole body, where it was asked for. */
  readonly whole?: Buffer;
};

export const maxJobBytes = 65_536;
/** Beanstalkd looks a tube up by going through them all, so a poll costs it the square of their number. */
const maxTubes = 20_000;
const maxListBytes = 16 * 1024 * 1024;
const maxLineBytes = 256;

const withBody = /^(?:OK|(?:FOUND|RESERVED) (\d+)) (\d+)$/;
const withoutBody =
  /^(NOT_FOUND|DELETED|KICKED|PAUSED|USING|WATCHING|OUT_OF_MEMORY|INTERNAL_ERROR|BAD_FORMAT|UNKNOWN_COMMAND|INSERTED|BURIED|JOB_TOO_BIG|DRAINING)(?: (\S+))?$/;

function notBeanstalkd(start: string): SourceError {
  return new RefusedError(`this is not a Beanstalkd server: it answered "${cleanName(start.slice(0, 40))}"`);
}

type OpenReply = { status: string; id: string | null; bytes: number; read: number; parts: Buffer[] };

/** Cuts the byte stream into replies. Bodies may hold any bytes, so they are framed by their count alone. */
export class ReplyReader {
  #lineStart: Buffer | null = null;
  #open: OpenReply | null = null;

  /** `wantsWhole` says whether the body of the next reply is to be kept byte for byte, however large. */
  constructor(
    private readonly onReply: (reply: Reply) => void,
    private readonly wantsWhole: () => boolean = () => false,
  ) {}

  push(chunk: Buffer): void {
    const data = this.#lineStart ? Buffer.concat([this.#lineStart, chunk]) : chunk;
    this.#lineStart = null;
    for (let at = 0; at < data.length; ) {
      at = this.#open ? this.#readBody(this.#open, data, at) : this.#readLine(data, at);
    }
  }

  #readLine(data: Buffer, at: number): number {
    const end = data.indexOf(10, at);
    if (end < 0) {
      if (data.length - at > maxLineBytes) throw notBeanstalkd(data.toString('utf8', at, at + maxLineBytes));
      this.#lineStart = data.subarray(at);
      return data.length;
    }
    const line = data.toString('utf8', at, end).trimEnd();
    const sized = withBody.exec(line);
    if (sized) {
      const id = sized[1] ?? null;
      const bytes = Number(sized[2]);
      const status = id === null ? 'OK' : line.slice(0, line.indexOf(' '));
      if (id === null && bytes > maxListBytes) throw new SourceError('the list of tubes is larger than 16 MiB');
      if (bytes <= maxJobBytes && end + bytes + 3 <= data.length && !this.wantsWhole()) {
        this.onReply({ status, id, bytes, body: data.toString('utf8', end + 1, end + 1 + bytes) });
        return end + bytes + 3;
      }
      this.#open = { status, id, bytes, read: 0, parts: [] };
    } else {
      const [, status, word = null] = withoutBody.exec(line) ?? [];
      if (!status) throw notBeanstalkd(line);
      this.onReply({ status, id: status === 'INSERTED' ? word : null, body: '', bytes: 0 });
    }
    return end + 1;
  }

  #readBody(open: OpenReply, data: Buffer, at: number): number {
    const { status, id, bytes, parts } = open;
    const isWhole = this.wantsWhole();
    const kept = id === null || isWhole ? bytes : Math.min(bytes, maxJobBytes);
    const end = Math.min(data.length, at + bytes + 2 - open.read);
    if (open.read < kept) parts.push(data.subarray(at, Math.min(end, at + kept - open.read)));
    open.read += end - at;
    if (open.read === bytes + 2) {
      this.#open = null;
      const body = Buffer.concat(parts);
      this.onReply({ status, id, bytes, ...(isWhole ? { body: '', whole: body } : { body: body.toString() }) });
    }
    return end;
  }
}

export type Stats = { get(name: string): string | undefined };

/**
 * The bodies look like YAML, but a YAML parser would turn the tubes `007` and `null` into other values.
 * Few of their lines are ever wanted, so each is looked for when it is.
 */
export function parseStats(body: string): Stats {
  return {
    get(name) {
      const at = body.indexOf(`\n${name}: `);
      if (at < 0) return undefined;
      const from = at + name.length + 3;
      const end = body.indexOf('\n', from);
      const value = body.slice(from, end < 0 ? undefined : end);
      // Beanstalkd 1.13 puts text in double quotes.
      return value[0] === '"' ? value.slice(1, -1) : value;
    },
  };
}

export function figure(stats: Stats, name: string): number {
  const value = Number.parseFloat(stats.get(name) ?? '');
  if (!Number.isFinite(value)) throw new SourceError(`the server's statistics have no figure "${name}"`);
  return value;
}

/** Names go back into commands, so only those that the protocol allows are ever used. */
export function isTubeName(name: string): boolean {
  return /^(?!-)[\w+/;.$()-]{1,200}$/.test(name);
}

export function parseTubes(body: string): string[] {
  // The first line and the last name none.
  const lines = body.split('\n', maxTubes + 3);
  if (lines.length > maxTubes + 2) throw new SourceError('the server has over 20,000 tubes, too many to be polled');
  return lines.map((line) => (line.startsWith('- ') ? line.slice(2) : '')).filter(isTubeName);
}
