import { type NatsConnection, TimeoutError } from '@nats-io/transport-node';
import { unique } from '../../../collections.ts';
import { describeError, HivetopError } from '../../../errors.ts';
import type { Refusal } from '../../../model/write.ts';
import { asFields, asName, type Fields, parseFields } from '../../../text/wire.ts';
import { sleep } from '../../../time.ts';
import type { Family } from './family.ts';
import { controlTopic, type Instance } from './instances.ts';
import { encodeRequest } from './link.ts';
import type { Monitor } from './monitor.ts';

export type Command = 'list' | 'scaleUp' | 'killByPid' | 'down';

export type Answer = {
  /** `elsewhere`: it reached an instance of another service. `silent`: it may or may not have been carried out. */
  readonly outcome: 'done' | 'refused' | 'elsewhere' | 'silent';
  readonly result: Fields;
  /** The id of the instance that got the request, where that can be told. */
  readonly by: string | null;
};

const answerMs: Readonly<Record<Command, number>> = { list: 1000, scaleUp: 15_000, killByPid: 3000, down: 10_000 };
const deliveryMs = 100;
/** A request goes to a random member, so this many for each member all but surely reach a given one. */
const triesPerMember = 20;

export function isPid(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) > 0;
}

/**
 * Talks to the controlplane plugin. All instances of all services share one queue group, and a reply does not
 * name its sender. The monitor port does: the instance whose count of delivered requests went up.
 */
export class Controlplane {
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly link: NatsConnection,
    private readonly monitor: Monitor,
    private readonly namesFor: (service: string) => readonly string[],
  ) {}

  /** Sends a command again and again, for as long as the caller takes answers. */
  async *answers(service: string, cmd: Command, signal: AbortSignal, pid?: number): AsyncGenerator<Answer> {
    const members = (await this.monitor.controlCounts()).size;
    for (let left = members * triesPerMember; left > 0; left--) {
      signal.throwIfAborted();
      yield await this.#ask(service, cmd, pid);
    }
  }

  /** Asks until each of a service's instances has listed its forks, since each knows only its own. */
  async survey(instances: readonly Instance[], signal: AbortSignal): Promise<Family | Refusal> {
    const members = instances.filter((instance) => instance.hasControlplane);
    const [first] = members;
    if (!first) return { refusal: 'it has no instance that loads the controlplane plugin' };
    const names = unique([...this.namesFor(first.service), ...first.requests.keys()]);
    for (const name of names) {
      const forksOf = await this.#listForks(name, members, signal);
      if (forksOf.size > 0) return { name, instances: members, forksOf };
    }
    return { refusal: 'its controlplane plugin does not answer; if it has a name of its own, add ?controlplane=NAME' };
  }

  async #listForks(name: string, members: readonly Instance[], signal: AbortSignal): Promise<Map<string, number[]>> {
    const forksOf = new Map<string, number[]>();
    const awaited = new Set(members.map(({ id }) => id));
    for await (const { outcome, result, by } of this.answers(name, 'list', signal)) {
      // Somebody else is asking too. A pause of random length takes the two out of step.
      if (by === null) await sleep(Math.random() * 30);
      else if (awaited.delete(by) && outcome === 'done' && Array.isArray(result.list))
        forksOf.set(by, result.list.filter(isPid));
      if (awaited.size === 0) break;
    }
    return forksOf;
  }

  async #ask(service: string, cmd: Command, pid?: number): Promise<Answer> {
    const sent = this.#turn.then(async () => {
      const before = await this.monitor.controlCounts();
      const reply = this.#request(service, cmd, pid);
      await Promise.race([reply, sleep(deliveryMs)]);
      const after = await this.monitor.controlCounts();
      const [moved, another] = [...after].filter(([id, count]) => count > (before.get(id) ?? 0));
      return { reply, by: moved && !another ? moved[0] : null };
    });
    this.#turn = Promise.allSettled([sent]);
    const { reply, by } = await sent;
    return { ...(await reply), by };
  }

  async #request(service: string, cmd: Command, pid?: number): Promise<Omit<Answer, 'by'>> {
    let reply: Fields | null;
    try {
      const request = encodeRequest({ topic: controlTopic, cmd, service, pid });
      reply = parseFields((await this.link.request(controlTopic, request, { timeout: answerMs[cmd] })).string());
    } catch (error) {
      if (error instanceof TimeoutError) return { outcome: 'silent', result: {} };
      throw new HivetopError(`the controlplane plugin could not be asked: ${describeError(error)}`);
    }
    const error = asFields(reply?.error);
    if (error?.name === 'PatternNotFound') return { outcome: 'elsewhere', result: {} };
    const result = asFields(reply?.result) ?? { msg: asName(error?.message) };
    return { outcome: result.success === true ? 'done' : 'refused', result };
  }
}
