import { unescape as decodeText } from 'node:querystring';
import { describeError, UsageError } from '../errors.ts';
import { waitAtMost } from '../systems/kit/wait-at-most.ts';
import { plural } from '../text/format.ts';
import { sleep, withDeadline } from '../time.ts';

const timeoutMs = 10_000;
const longestPauseMs = 60_000;
const mostWaiting = 1000;
const lastChanceMs = 3000;

/** Why a post was not taken. Without `isFinal`, a later try may work. */
type Failure = { readonly reason: string; readonly isFinal?: boolean; readonly retryAfterMs?: number };

/** Chat services read `<…>` as a link or a mention, and some read a bare "@channel" too. */
export function asChatText(text: string): string {
  return text
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;')
    .replace(/@(?=channel|here|everyone|all)/gi, '@\u2060');
}

/** Posts JSON to a URL, in order and in the background. The URL is a secret, and appears in no message. */
export class Webhook {
  readonly #url: URL;
  readonly #headers: Record<string, string> = { 'Content-Type': 'application/json' };
  readonly #waiting: string[] = [];
  readonly #closing = new AbortController();
  #sending: Promise<void> | undefined;
  #dropped = 0;

  constructor(
    url: string,
    private readonly notice: (text: string) => void,
  ) {
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) throw new UsageError('--notify needs an http or https URL');
    this.#url = new URL(url);
    const { username, password } = this.#url;
    if (username || password) {
      this.#headers.Authorization = `Basic ${Buffer.from(decodeText(`${username}:${password}`)).toString('base64')}`;
      this.#url.username = this.#url.password = '';
    }
  }

  post(body: object): void {
    this.#waiting.push(JSON.stringify(body));
    // The first is being sent.
    if (this.#waiting.length > mostWaiting) this.#dropped += this.#waiting.splice(1, 1).length;
    this.#sending ??= this.#sendAll();
  }

  /** Gives what is still waiting a few seconds. */
  async close(): Promise<void> {
    if (this.#sending) await waitAtMost(lastChanceMs, this.#sending);
    const lost = this.#waiting.length + this.#dropped;
    this.#closing.abort();
    if (lost > 0) this.notice(`${plural(lost, 'alert')} did not reach the webhook`);
  }

  async #sendAll(): Promise<void> {
    const { signal } = this.#closing;
    let failures = 0;
    while (this.#waiting[0] !== undefined) {
      const failure = await this.#send(this.#waiting[0]);
      if (signal.aborted) return;
      if (failure && !failure.isFinal) {
        if (failures === 0) this.notice(`the webhook failed (${failure.reason}); trying again`);
        await sleep(Math.min(longestPauseMs, failure.retryAfterMs || 1000 * 2 ** failures), signal);
        failures++;
        continue;
      }
      if (failure) this.notice(`the webhook refused an alert (${failure.reason}); check the URL`);
      else if (failures > 0) this.notice('the webhook takes alerts again');
      if (this.#dropped > 0) this.notice(`${plural(this.#dropped, 'alert')} left out while the webhook was behind`);
      this.#waiting.shift();
      failures = this.#dropped = 0;
    }
    this.#sending = undefined;
  }

  async #send(body: string): Promise<Failure | null> {
    try {
      const request = { method: 'POST', headers: this.#headers, body, redirect: 'manual' } as const;
      const reply = await withDeadline(
        timeoutMs,
        (signal) => globalThis.fetch(this.#url, { ...request, signal }),
        this.#closing.signal,
      );
      await reply.body?.cancel();
      if (reply.ok) return null;
      return {
        reason: `HTTP ${reply.status}`,
        isFinal: reply.status < 500 && reply.status !== 408 && reply.status !== 429,
        retryAfterMs: Number(reply.headers.get('Retry-After')) * 1000,
      };
    } catch (error) {
      return { reason: describeError((error as Error).cause ?? error).replaceAll(this.#url.hostname, 'its host') };
    }
  }
}
