import { beekeeperName, busUrl, startBeekeeper } from '../support/beekeeper.ts';
import { describeFaults } from '../support/faults.ts';
import { cart } from './helpers.ts';

describeFaults(`MQTT, with ${beekeeperName},`, async () => {
  const app = await startBeekeeper({ main: { [cart]: 2 } });
  app.load(cart, 50);
  const read = (snapshot) => snapshot.services.find(({ name }) => name === cart)?.metrics.jobsPerSec ?? null;
  return { server: app.brokers[0], url: busUrl, rate: 50, read };
});
