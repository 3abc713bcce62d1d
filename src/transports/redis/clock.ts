import type { Redis } from 'ioredis';
import { known, tryReply } from './replies.ts';

const syncEveryMs = 10_000;

/** The server's clock, or ours where TIME is not allowed. */
export class ServerClock {
  #offsetMs = 0;
  #syncAt = 0;

  now(): number {
    return Date.now() + this.#offsetMs;
  }

  async sync(node: Redis | undefined): Promise<void> {
    if (!node || performance.now() < this.#syncAt) return;
    this.#syncAt = performance.now() + syncEveryMs;
    const sentAt = Date.now();
    const time = known(await tryReply(node.time()));
    if (!time) return;
    const serverTime = Number(time[0]) * 1000 + Math.floor(Number(time[1]) / 1000);
    // It was read between question and answer. An offset that fits is kept, so that times do not jitter.
    this.#offsetMs = Math.min(Math.max(this.#offsetMs, serverTime - Date.now()), serverTime - sentAt);
  }
}

/** A time on the server's clock, on ours. Whole seconds of offset keep it the same from one reading to the next. */
export function onOurClock(link: Pick<ServerClock, 'now'>, time: number): number {
  return time - Math.round((link.now() - Date.now()) / 1000) * 1000;
}
