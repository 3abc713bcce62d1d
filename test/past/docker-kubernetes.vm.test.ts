import { test } from 'vitest';
import { fleetOnce, hasRunning } from '../containers/app.ts';
import { keepers } from '../containers/keepers.ts';
import { expectPastInGuest } from './in-guest.ts';

test.concurrent.each(Object.keys(keepers))('the logs of %s give the rates, and when the errors began', (name) =>
  expectPastInGuest(async ({ command, cwd }, patterns) => {
    const keeper = await keepers[name]();
    const { source } = await keeper.keep({ name: 'mail', command, cwd, count: 1, hostNetwork: true, patterns });
    await fleetOnce(source, hasRunning(1));
    return source;
  }),
);
