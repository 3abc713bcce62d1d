import { sleep } from '../../time.ts';
import type { Link } from './link.ts';

const checkEveryMs = 1000;
/** A ping that waits behind this many seconds of messages shows that they come faster than the link carries them. */
const mostLateChecks = 4;

export type BusyTopic = {
  readonly filter: string;
  readonly connect: (signal: AbortSignal) => Promise<Link>;
  readonly take: (text: string) => void;
  /** The messages that were still on their way have been dropped. */
  readonly onSkip: () => void;
  readonly onFailure: () => void;
};

async function subscribe({ filter, connect, take }: BusyTopic, closed: AbortSignal): Promise<Link> {
  const link = await connect(closed);
  const close = (): void => link.close();
  closed.addEventListener('abort', close);
  link.whileOpen(() => {}).catch(() => closed.removeEventListener('abort', close));
  await link.follow(filter, take).catch((error) => {
    link.close();
    throw error;
  });
  return link;
}

/** Resolves once the link has fallen behind, and rejects if it fails. A silent broker is not behind. */
async function untilBehind(link: Link, closed: AbortSignal): Promise<void> {
  const state = { isAnswered: true, failure: undefined as unknown };
  link.whileOpen(() => {}).catch((error) => Object.assign(state, { failure: error }));
  for (let lateChecks = 0, bytes = link.bytesReceived; lateChecks < mostLateChecks; bytes = link.bytesReceived) {
    await sleep(checkEveryMs, closed);
    closed.throwIfAborted();
    if (state.failure) throw state.failure;
    if (link.bytesReceived === bytes) continue;
    lateChecks = state.isAnswered ? 0 : lateChecks + 1;
    if (!state.isAnswered) continue;
    state.isAnswered = false;
    link.ping().then(
      () => Object.assign(state, { isAnswered: true }),
      () => {},
    );
  }
}

/**
 * Follows a topic on a connection of its own, so that nothing else waits behind its messages. When that falls
 * behind, it is replaced by a new one, which starts from the present. Resolves once the first has subscribed.
 */
export async function followBusyTopic(topic: BusyTopic, closed: AbortSignal): Promise<void> {
  let link = await subscribe(topic, closed);
  async function keepUp(): Promise<void> {
    for (;;) {
      await untilBehind(link, closed);
      link.close();
      topic.onSkip();
      link = await subscribe(topic, closed);
    }
  }
  keepUp().catch(topic.onFailure);
}
