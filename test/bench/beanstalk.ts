import { runJobs } from '../beanstalk/workload.ts';
import { connectBeanstalkd, startBeanstalkd } from '../support/beanstalkd.ts';
import type { Result } from './measure.ts';
import { timeTop, watchingCpu } from './shared/watching.ts';

async function measure(tubes: number): Promise<Result[]> {
  const server = await startBeanstalkd();
  const client = await connectBeanstalkd(server.port);
  for (let tube = 0; tube < tubes; tube++) {
    await Promise.all(Array.from({ length: 20 }, () => client.put(`tenant-${tube}`, 'x'.repeat(500))));
  }
  const work = `Beanstalkd, ${tubes} tubes`;
  const timing = timeTop(work, server.url);
  const stop = await runJobs(server.port, 'tenant-0', 20);
  const cpu = await watchingCpu(work, server.url, 'tenant-', server);
  stop();
  return [timing, ...cpu];
}

export async function run(): Promise<Result[]> {
  return [...(await measure(10)), ...(await measure(1000))];
}
