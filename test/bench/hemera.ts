import { startHemera, startNats, subscribe } from '../support/hemera.ts';
import type { Result } from './measure.ts';
import { timeTop, watchingCpu } from './shared/watching.ts';

/** Two instances are real. The rest only hold the subscription, which is all that the monitor port shows of one. */
async function measure(instances: number): Promise<Result[]> {
  const server = await startNats();
  const real = await Promise.all([{}, {}, { callsPerSec: 20 }].map((setup) => startHemera(server, setup)));
  for (let at = 2; at < instances; at++) await subscribe(server.port, `topic-${at >> 2} queue.topic-${at >> 2}`);
  const work = `Hemera, ${instances} instances`;
  const results = [timeTop(work, server.url), ...(await watchingCpu(work, server.url, 'topic-', server))];
  await Promise.all([...real, server].map((process) => process.kill()));
  return results;
}

export async function run(): Promise<Result[]> {
  return [...(await measure(10)), ...(await measure(1000))];
}
