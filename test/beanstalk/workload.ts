import { connectBeanstalkd } from '../support/beanstalkd.ts';
import { onCleanup } from '../support/processes.ts';

/** Puts and finishes jobs at a steady rate, without making up for a long stall. */
export async function runJobs(port, tube, perSec) {
  const client = await connectBeanstalkd(port);
  await client.watchOnly(tube);
  let [due, inHand] = [performance.now(), 0];
  const timer = setInterval(() => {
    if (performance.now() - due > 500 || inHand > perSec / 2) due = performance.now() + 1;
    for (; due <= performance.now(); due += 1000 / perSec) {
      inHand++;
      client
        .put(tube)
        .then((id) => client.send(`delete ${id}`))
        .then(() => inHand--, stop);
    }
  }, 10);
  function stop() {
    clearInterval(timer);
    client.close();
  }
  onCleanup(stop);
  return stop;
}
