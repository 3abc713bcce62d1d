import { beekeeperName, startBeekeeper } from '../support/beekeeper.ts';
import { describeTruth, slots } from '../support/truth.ts';
import { cart } from './helpers.ts';

describeTruth(beekeeperName, async () => {
  const app = await startBeekeeper({ main: { [cart]: slots } });
  return {
    sources: [app.url],
    submit: ({ ms, fails }) => app.call(cart, 'work', { ms, fail: Number(fails) }),
    gives: ['jobsPerSec', 'errorsPerSec', 'loadPercent'],
    lagMs: 11_000,
  };
});
