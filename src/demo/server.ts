import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { Queue } from './queue.ts';
import { type DemoService, demoServices, type JobRequest } from './services.ts';

const tickMs = 50;
const hourMs = 3_600_000;

type DemoQueues = { readonly port: number; readonly all: readonly Queue[]; close(): void };

/** Jobs arrive at random, a millisecond being one throw of the dice. */
function produce(queue: Queue): void {
  for (let ms = 0; ms < tickMs; ms++) if (Math.random() < demoServices[queue.name].perSec / 1000) queue.add();
  queue.handOut();
}

/** Holds the demo's jobs, on a loopback port, so that a service's workers share its load. */
export async function startQueues(): Promise<DemoQueues> {
  const all = Object.keys(demoServices).map((name) => new Queue(name as DemoService));
  const reports = all.find(({ name }) => name === 'reports');
  for (const hours of [1, 6, 24]) reports?.add(Date.now() + hours * hourMs);

  const server = createServer({ noDelay: true }, (worker) => {
    const forget = (): void => {
      for (const queue of all) queue.forget(worker);
    };
    const hear = (line: string): void => {
      try {
        const request = JSON.parse(line) as JobRequest;
        all.find(({ name }) => name === request.queue)?.hear(worker, request);
      } catch {
        // Any program on this machine can reach the port.
        worker.destroy();
      }
    };
    createInterface({ input: worker.unref() }).on('line', hear).on('error', forget);
    worker.on('close', forget).on('error', forget);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const producer = setInterval(() => all.forEach(produce), tickMs);
  return {
    port: (server.address() as AddressInfo).port,
    all,
    close() {
      clearInterval(producer);
      server.close();
    },
  };
}
