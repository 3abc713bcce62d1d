import { describeFaults } from '../support/faults.ts';
import { onCleanup } from '../support/processes.ts';
import { guest } from '../test-host/guest.ts';
import { guestSshPort, keepWorkers, userManager } from './support.ts';

// A user's systemd can be frozen and killed without harm to the guest.
describeFaults('systemd', async () => {
  const manager = await userManager();
  const app = await keepWorkers(manager, { seconds: 0.4 });
  const own = `user@${manager.uid}.service`;
  let orders = Promise.resolve();
  const inTurn = (command) => (orders = orders.then(() => guest.sh(command)));
  const unmask = `systemctl unmask --runtime ${own} && systemctl start ${own}`;
  onCleanup(() => inTurn(unmask));
  const server = {
    port: guestSshPort(),
    signal: (name) => inTurn(`systemctl kill --kill-who=main --signal=${name} ${own}`),
    // Unless it is masked, the next login starts it.
    kill: () => inTurn(`systemctl mask --runtime --now ${own}`),
    restart: () => inTurn(unmask),
  };
  return {
    server,
    url: (port) => app.url({ ok: '^finished', ssh: `${manager.user}@guest:${port}` }),
    afterRestart: () => manager.systemctl(`start ${app.name}@1 ${app.name}@2`),
    rate: 5,
    steadyMs: 60_000,
  };
});
