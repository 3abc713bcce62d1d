import { connectBeanstalkd } from '../support/beanstalkd.ts';
import { describeTruth, slots } from '../support/truth.ts';
import { startStack } from './laravel-stack.ts';

describeTruth('Laravel on Beanstalkd under Supervisord', async () => {
  const { app, beanstalkd, urls } = await startStack({}, () => ({ numprocs: slots }));
  const [client, sampler] = await Promise.all([connectBeanstalkd(beanstalkd.port), connectBeanstalkd(beanstalkd.port)]);
  await sampler.watchOnly('samples');
  /** A payload as Laravel writes it. Starting PHP for each job would be too slow. */
  async function sample(job) {
    await app.push({ job, queue: 'samples', ms: 777_777 });
    const { id, body } = await sampler.send('reserve');
    await sampler.send(`delete ${id}`);
    return body;
  }
  const [good, bad] = [await sample('SendMail'), await sample('ChargeCard')];
  sampler.close();
  return {
    sources: urls,
    submit: ({ ms, fails }) => client.put('mail', (fails ? bad : good).replace('777777', ms)),
    workers: slots,
    gives: ['jobsPerSec', 'errorsPerSec', 'workers'],
  };
});
