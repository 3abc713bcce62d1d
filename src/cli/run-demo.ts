import { fileURLToPath } from 'node:url';
import { startQueues } from '../demo/server.ts';
import { demoServices } from '../demo/services.ts';
import { queueSource } from '../demo/source.ts';
import { tour } from '../demo/tour.ts';
import { UsageError } from '../errors.ts';
import type { ServiceSpec } from '../runner/spec.ts';
import { type HostOptions, hasTerminal, hostPool } from './host-pool.ts';

type DemoInvocation = {
  readonly flags: HostOptions['flags'] & { readonly to: string | undefined };
  readonly operands: readonly string[];
};

export async function runDemo({ flags, operands }: DemoInvocation): Promise<number> {
  if (operands.length > 0) throw new UsageError('the demo takes no source; to publish it to a broker, give --to URL');
  const { to } = flags;
  const queues = await startQueues();
  const worker = fileURLToPath(new URL('demo-worker.js', import.meta.url));
  const ratesChangeAt = String(Date.now() + 15_000);
  const services = Object.entries(demoServices).map(
    ([name, { count }]): ServiceSpec => ({
      name,
      count,
      // A small young generation keeps each worker's memory low and flat.
      command: [process.execPath, '--max-semi-space-size=1', worker, name, String(queues.port), ratesChangeAt],
      env: { NODE_EXTRA_CA_CERTS: '' },
      queues: [name],
      signal: 'TERM',
      settle: 2,
    }),
  );
  const withoutScreen = to === undefined ? 'once' : 'output';
  const view = hasTerminal() ? 'dashboard' : withoutScreen;
  try {
    return await hostPool(
      { name: 'demo', services },
      { flags, to, view, moreSources: [queueSource(queues.all)], tour },
    );
  } finally {
    queues.close();
  }
}
