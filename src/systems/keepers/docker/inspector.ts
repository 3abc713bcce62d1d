import { inBatches } from '../../../collections.ts';
import { type JsonApi, nullOn } from '../../../transports/json-api.ts';
import { waitAtMost } from '../../kit/wait-at-most.ts';

const readsAtOnce = 32;
const roundMs = 1000;
/** Inspections are left to finish beside the polls after so many rounds in which the engine answered only a ping. */
const silentRounds = 3;

/** Inspects containers. The engine locks each one apart, so one may hang while all else answers. */
export class Inspector {
  /** The containers whose inspection is under way. */
  readonly unanswered = new Set<string>();
  readonly #replies = new Map<string, unknown>();
  #failure: unknown;

  constructor(private readonly api: JsonApi) {}

  /** Gives the replies that have come, late ones from earlier calls too. That for a removed container is null. */
  async inspect(ids: readonly string[]): Promise<Map<string, unknown>> {
    for (const batch of inBatches(ids, readsAtOnce)) {
      const all = Promise.all(batch.map((id) => this.#ask(id)));
      for (let silent = 0; silent < silentRounds; ) {
        const before = this.unanswered.size;
        await waitAtMost(roundMs, all);
        if (this.#failure || !batch.some((id) => this.unanswered.has(id))) break;
        await this.api.call('/_ping');
        silent = this.unanswered.size < before ? 0 : silent + 1;
      }
    }
    if (this.#failure) throw this.#failure;
    const replies = new Map(this.#replies);
    this.#replies.clear();
    return replies;
  }

  async #ask(id: string): Promise<void> {
    this.unanswered.add(id);
    try {
      this.#replies.set(id, await this.api.call(`/containers/${id}/json`).catch(nullOn(404)));
    } catch (error) {
      this.#failure = error;
    }
    this.unanswered.delete(id);
  }
}
