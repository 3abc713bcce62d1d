import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { Observation, QueueObservation } from '../model/observation.ts';
import { demoServices } from './services.ts';

const tickMs = 50;
/** The producers hold back at this backlog, so the demo can run for days. */
const maxWaiting = 5000;

class Queue {
  /** When each waiting job arrived. */
  readonly #waiting: number[] = [];
  /** A worker is here once for each job that it has asked for. */
  #askers: Socket[] = [];
  readonly #workers = new Set<Socket>();
  #taken = 0;

  constructor(
    readonly name: string,
    private readonly perSec: number,
  ) {}

  /** Jobs arrive at random, a millisecond being one throw of the dice. */
  produce(): void {
    for (let ms = 0; ms < tickMs; ms++) {
      if (Math.random() < this.perSec / 1000 && this.#waiting.length < maxWaiting) this.#waiting.push(Date.now());
    }
    this.#handOut();
  }

  ask(worker: Socket): void {
    this.#workers.add(worker);
    this.#askers.push(worker);
    this.#handOut();
  }

  forget(worker: Socket): void {
    this.#workers.delete(worker);
    this.#askers = this.#askers.filter((other) => other !== worker);
  }

  observe(): QueueObservation {
    const [oldest = Date.now()] = this.#waiting;
    return {
      id: this.name,
      name: this.name,
      waiting: this.#waiting.length,
      active: null,
      delayed: null,
      failed: null,
      oldestWaitSec: (Date.now() - oldest) / 1000,
      paused: null,
      jobsPerSec: null,
      errorsPerSec: null,
      counters: { at: performance.now(), jobs: this.#taken, arrivals: this.#taken + this.#waiting.length },
      consumers: this.#taken === 0 ? null : this.#workers.size,
    };
  }

  #handOut(): void {
    while (this.#waiting.length > 0 && this.#askers.length > 0) {
      this.#waiting.shift();
      this.#askers.shift()?.write(`${1000 + this.#taken++}\n`);
    }
  }
}

type DemoQueues = { readonly port: number; observe(): Observation; close(): void };

/** Holds the demo's jobs, on a loopback port, so that a service's workers share its load. */
export async function startQueues(): Promise<DemoQueues> {
  const queues = Object.entries(demoServices).map(([name, { perSec }]) => new Queue(name, perSec));
  const server = createServer({ noDelay: true }, (worker) => {
    const forget = (): void => {
      for (const queue of queues) queue.forget(worker);
    };
    createInterface({ input: worker.unref() })
      .on('line', (name) => queues.find((queue) => queue.name === name)?.ask(worker))
      .on('close', forget)
      .on('error', forget);
    worker.on('error', forget);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const producer = setInterval(() => {
    for (const queue of queues) queue.produce();
  }, tickMs);
  const system = { id: 'queues', name: 'demo queues', role: 'jobs' } as const;
  return {
    port: (server.address() as AddressInfo).port,
    observe: () => ({ system, workers: [], queues: queues.map((queue) => queue.observe()) }),
    close() {
      clearInterval(producer);
      server.close();
    },
  };
}
