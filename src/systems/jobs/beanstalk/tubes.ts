import type { Client } from './client.ts';
import { figure, parseStats, parseTubes, type Stats } from './replies.ts';

/** What `stats-tube` says. It is the same object for as long as that is the same. */
export type Tube = {
  readonly text: string;
  readonly ready: number;
  readonly urgent: number;
  readonly reserved: number;
  readonly delayed: number;
  readonly buried: number;
  readonly puts: number;
  readonly deletes: number;
  readonly watching: number;
  /** Connections that are blocked in reserve. */
  readonly blocked: number;
  /** Null unless it is paused. */
  readonly pauseLeftSec: number | null;
};

/** The server's counters are read on both sides of the tubes', since jobs move while we read. */
export type Reading = {
  /** When it was asked for: a reply that is slow to arrive holds the counts of that time. */
  readonly at: number;
  readonly before: Stats;
  readonly tubes: ReadonlyMap<string, Tube>;
  readonly after: Stats;
};

function parseTube(text: string): Tube {
  const stats = parseStats(text);
  return {
    text,
    ready: figure(stats, 'current-jobs-ready'),
    urgent: figure(stats, 'current-jobs-urgent'),
    reserved: figure(stats, 'current-jobs-reserved'),
    delayed: figure(stats, 'current-jobs-delayed'),
    buried: figure(stats, 'current-jobs-buried'),
    puts: figure(stats, 'total-jobs'),
    deletes: figure(stats, 'cmd-delete'),
    watching: figure(stats, 'current-watching'),
    blocked: figure(stats, 'current-waiting'),
    pauseLeftSec: figure(stats, 'pause') > 0 ? figure(stats, 'pause-time-left') : null,
  };
}

/** Reads all tubes, in one round trip for as long as they are the same ones. */
export class TubeReader {
  #list: string | null = null;
  #names: readonly string[] = [];
  #commands: readonly string[] = [];
  #tubes: Reading['tubes'] = new Map();

  constructor(private readonly client: Client) {}

  async read(): Promise<Reading> {
    const [{ body: list }, reading] = await Promise.all([
      this.client.send('list-tubes'),
      this.#list !== null && this.#readListed(),
    ]);
    if (reading && list === this.#list) return reading;
    this.#list = list;
    this.#names = parseTubes(list);
    this.#commands = ['stats', ...this.#names.map((name) => `stats-tube ${name}`), 'stats'];
    return this.#readListed();
  }

  async #readListed(): Promise<Reading> {
    const at = performance.now();
    const tubes = new Map<string, Tube>();
    const servers: Stats[] = [];
    await this.client.sendAll(this.#commands, ({ status, body }, index) => {
      const name = index > 0 ? this.#names[index - 1] : undefined;
      if (name === undefined) servers.push(parseStats(body));
      else if (status === 'OK') {
        const known = this.#tubes.get(name);
        tubes.set(name, known?.text === body ? known : parseTube(body));
      }
    });
    this.#tubes = tubes;
    return { at, before: servers[0] as Stats, tubes, after: servers[1] as Stats };
  }
}
