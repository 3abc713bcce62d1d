import { connectBeanstalkd } from '../support/beanstalkd.ts';
import { describeTruth, slots } from '../support/truth.ts';
import { startStack } from './laravel-stack.ts';

describeTruth('Laravel on Beanstalkd under Supervisord', async () => {
  const { app, beanstalkd, urls } = await startStack({}, () => ({ numprocs: slots }));
  const client = await connectBeanstalkd(beanstalkd.port);
  await client.watchOnly('samples');
  /** A payload as Laravel writes it. Starting PHP for each job would be too slow. */
  async function sample(job) {
    await app.push({ job, queue: 'samples', ms: 777_777 });
    const { id, body } = await client.send('reserve');
    await client.send(`delete ${id}`);
    return body;
  }
  const [good, bad] = [await sample('SendMail'), await sample('ChargeCard')];
  await client.send('watch default');
  await client.send('ignore samples');
  return {
    sources: urls,
    submit: ({ ms, fails }) => client.put('mail', (fails ? bad : good).replace('777777', ms)),
    workers: slots,
    gives: ['jobsPerSec', 'errorsPerSec', 'workers'],
  };
});
