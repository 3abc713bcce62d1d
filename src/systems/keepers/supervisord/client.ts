import { Agent } from 'node:http';
import { describeError, RefusedError, SourceError } from '../../../errors.ts';
import { cleanName } from '../../../text/clean.ts';
import { asFields } from '../../../text/wire.ts';
import { HttpClient, isNotHttp } from '../../../transports/http-client.ts';
import { decodeReply, encodeCall, type Value } from './xmlrpc.ts';

export type Listener = {
  readonly place: { readonly socketPath: string } | { readonly host: string; readonly port: number };
  /** `user:password`. */
  readonly auth: string | null;
};

/** A method of the `supervisor.` namespace and its parameters. */
export type Call = readonly [method: string, ...params: Value[]];

export const faultCodes = { unknownMethod: 1, shuttingDown: 6, alreadyStarted: 60, notRunning: 70 } as const;

/** Supervisord understood a call and turned it down. */
export class Fault extends SourceError {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

const wrongServer = "this is not Supervisord's HTTP interface; check the address";

const socketErrors: Readonly<Record<string, string>> = {
  EACCES: 'permission denied on the socket; run as its owner, or set chmod and chown under [unix_http_server]',
  ENOENT: 'no such socket; is Supervisord running?',
  ECONNREFUSED: 'nothing listens on that socket; is Supervisord running?',
};

/** A process's description holds its uptime. */
const timeMembers = /<name>(?:now|description)<\/name>\s*<value><\w+>[^<]*/g;

function encodeBatch(calls: readonly Call[]): string {
  const entries = calls.map(([method, ...params]) => ({ methodName: `supervisor.${method}`, params }));
  return encodeCall('system.multicall', [entries]);
}

function asFault(value: unknown): Fault | null {
  const { faultCode, faultString } = asFields(value) ?? {};
  if (typeof faultCode !== 'number') return null;
  if (faultCode === faultCodes.shuttingDown) return new Fault(faultCode, 'Supervisord is shutting down or restarting');
  if (faultCode === faultCodes.unknownMethod) {
    return new Fault(faultCode, "the server lacks Supervisord's methods; is [rpcinterface:supervisor] in its config?");
  }
  return new Fault(faultCode, cleanName(String(faultString)));
}

/** Gives a call's result, or throws its fault unless that is one of the `harmless` ones. */
export function unwrap(result: unknown, ...harmless: number[]): unknown {
  if (result instanceof Fault && !harmless.includes(result.code)) throw result;
  return result;
}

/** XML-RPC to one Supervisord. */
export class Client {
  readonly #http: HttpClient;
  #answered = false;
  #polled: { readonly calls: readonly Call[]; readonly request: string; reply: string | null } | undefined;

  constructor(private readonly listener: Listener) {
    const { place, auth } = listener;
    this.#http = new HttpClient(new Agent({ keepAlive: true, noDelay: true }), { ...place, auth });
  }

  get mayBeLocal(): boolean {
    return this.#http.mayBeLocal;
  }

  get bytesReceived(): number {
    return this.#http.bytesReceived;
  }

  get bytesPerSec(): number {
    return this.#http.bytesPerSec;
  }

  /** Supervisord runs the calls in one turn of its loop. Gives a result or a Fault for each. */
  async batch(calls: readonly Call[]): Promise<unknown[]> {
    return calls.length === 0 ? [] : this.#results(await this.#post(encodeBatch(calls)), calls);
  }

  /** As `batch`, for calls that are made again and again. Null when only the time has changed since the last. */
  async poll(calls: readonly Call[]): Promise<unknown[] | null> {
    if (this.#polled?.calls !== calls) this.#polled = { calls, request: encodeBatch(calls), reply: null };
    const polled = this.#polled;
    const xml = await this.#post(polled.request);
    const reply = xml.replace(timeMembers, '');
    if (reply === polled.reply) return null;
    const results = this.#results(xml, calls);
    polled.reply = reply;
    return results;
  }

  close(): void {
    this.#http.close();
  }

  #results(xml: string, calls: readonly Call[]): unknown[] {
    const reply = decodeReply(xml);
    if (!Array.isArray(reply) || reply.length !== calls.length) throw asFault(reply) ?? new RefusedError(wrongServer);
    this.#answered = true;
    // Against the standard, Supervisord does not wrap each result in an array.
    return reply.map((result) => asFault(result) ?? result);
  }

  async #post(xml: string): Promise<string> {
    const { status, body } = await this.#http.postXml('/RPC2', xml).catch((error) => {
      throw this.#explain(error);
    });
    if (status === 200) return body;
    if (status === 401) {
      const hint = 'it needs a user and password, as in supervisor://user:password@host:9001';
      throw new RefusedError(this.listener.auth === null ? hint : 'wrong user or password');
    }
    if (this.#answered) throw new Fault(0, `Supervisord answered HTTP ${status}; its log says why`);
    // A proxy answers so while the daemon behind it is down.
    if (status >= 500) throw new SourceError(`the server answered HTTP ${status}`);
    throw new RefusedError(`HTTP ${status}: ${wrongServer}`);
  }

  #explain(error: unknown): SourceError {
    const { code = '' } = error as NodeJS.ErrnoException;
    if (isNotHttp(error))
      return this.#answered ? new SourceError('a reply was cut short') : new RefusedError(wrongServer);
    const cause = ('socketPath' in this.listener.place && socketErrors[code]) || describeError(error);
    if (code === 'EACCES') return new RefusedError(cause);
    return new SourceError(
      code === 'ECONNRESET' && !this.#answered ? `${cause}; is it Supervisord's HTTP interface?` : cause,
    );
  }
}
