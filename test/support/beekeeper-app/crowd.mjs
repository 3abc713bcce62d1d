// Reports for many made-up workers, each every 5 s, to the supervisor of the default bus.
import { setTimeout as sleep } from 'node:timers/promises';
import { connectBus, readConfig, tellSupervisor } from './bus.mjs';

const [workers, services] = process.argv.slice(2).map(Number);
const [bus] = readConfig('bus.config.json');
const client = await connectBus(bus);
const figure = (most) => (Math.random() * most).toFixed(2);

const began = performance.now();
for (let sent = 0; ; await sleep(5)) {
  for (; sent < ((performance.now() - began) * workers) / 5000; sent++) {
    const n = sent % workers;
    const service = n % services;
    tellSupervisor(client, bus, 'worker_status', {
      class: `Crowd::Service${service}::Worker`,
      host: `app-${Math.floor(n / 50)}`,
      pool: 'crowd',
      pid: 10_000 + n,
      ...{ cps: figure(40), nps: figure(2), err: '0.00', load: figure(70), cpu: (1 + Number(figure(20))).toFixed(2) },
      mem: 20_000 + n,
      queue: [`crowd.service${service}`],
    });
  }
}
