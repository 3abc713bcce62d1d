import { isatty } from 'node:tty';
import { RefusedError } from '../../errors.ts';
import type { Destination } from './destination.ts';
import { Login } from './login.ts';
import { NeedsPromptError } from './reasons.ts';

/** A failed login stands for this long, so that the sources on a host do not each try their own. */
const failureStandsMs = 400;
/** Refusals stand for longer each time, as servers ban an address that keeps trying. */
const longestRefusalMs = 60_000;

/** Hosts take turns at the terminal. */
let prompts: Promise<unknown> = Promise.resolve();

/** The screen, while it is open, has the keyboard. */
function mayPrompt(): boolean {
  return isatty(2) && !(isatty(0) && process.stdin.isRaw);
}

/** Keeps at most one login to a host, and makes a new one when it is needed. */
export class LoginKeeper {
  /** The latest, which may have ended. */
  latest: Login | undefined;
  #attempt: Promise<Login> | undefined;
  #retryAt = 0;
  #refusals = 0;
  readonly #closed = new AbortController();

  /** `prepare` runs on each new login before anyone gets it. */
  constructor(
    private readonly destination: Destination,
    private readonly prepare: (login: Login) => Promise<void>,
  ) {}

  /** Throws a SourceError with ssh's reason. Only the first login may ask the user anything. */
  connect(): Promise<Login> {
    if (!this.#attempt || performance.now() >= this.#retryAt) this.#attempt = this.#logIn(!this.#attempt);
    return this.#attempt;
  }

  close(): void {
    this.#closed.abort();
    this.latest?.close();
  }

  async #logIn(isFirst: boolean): Promise<Login> {
    const { signal } = this.#closed;
    this.#retryAt = Number.POSITIVE_INFINITY;
    try {
      const login = await Login.open(this.destination, false, signal).catch((error) => {
        if (!(error instanceof NeedsPromptError && isFirst && mayPrompt())) throw error;
        const prompted = prompts.then(() => Login.open(this.destination, true, signal));
        prompts = prompted.catch(() => {});
        return prompted;
      });
      this.latest = login;
      await this.prepare(login);
      login.ended.throwIfAborted();
      login.ended.addEventListener('abort', () => {
        this.#retryAt = 0;
      });
      this.#refusals = 0;
      return login;
    } catch (error) {
      const standsMs = error instanceof RefusedError ? 2000 * 2 ** this.#refusals++ : failureStandsMs;
      this.#retryAt = performance.now() + Math.min(longestRefusalMs, standsMs);
      throw error;
    }
  }
}
