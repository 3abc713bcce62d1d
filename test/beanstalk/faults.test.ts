import { startBeanstalkd } from '../support/beanstalkd.ts';
import { describeFaults } from '../support/faults.ts';
import { runJobs } from './workload.ts';

describeFaults('Beanstalkd', async () => {
  const server = await startBeanstalkd();
  const work = () => runJobs(server.port, 'mail', 20);
  await work();
  return { server, url: (port) => `beanstalk://127.0.0.1:${port}`, rate: 20, afterRestart: work };
});
