// Reports for many made-up workers, each every 5 s, to the supervisor of the default bus.
// A "restless" crowd has long names in wide characters, and replaces one worker in a hundred in each round.
// It sends at QoS 0 so as to keep up, and is therefore for a bus with no supervisor.
import { setTimeout as sleep } from 'node:timers/promises';
import { connectBus, readConfig, shuffled, tellSupervisor } from './bus.mjs';

const [workers, services] = process.argv.slice(2).map(Number);
const isRestless = process.argv[4] === 'restless';
const qos = isRestless ? 0 : 1;
const [bus] = readConfig('bus.config.json');
const client = await connectBus(bus);
const figure = (most) => (Math.random() * most).toFixed(2);
const pids = Array.from({ length: workers }, (_, n) => 10_000 + n);

function identityOf(n) {
  const [family, site] = isRestless ? ['請求書::送信と再送信::Überprüfung', '東京-ノード'] : ['Crowd', 'app'];
  const host = `${site}-${Math.floor(n / 50)}`;
  return { class: `${family}::Service${n % services}::Worker`, host, pool: 'crowd', pid: pids[n] };
}

const began = performance.now();
for (let sent = 0; ; await sleep(5)) {
  for (const due = ((performance.now() - began) * workers) / 5000; sent < due; sent++) {
    const n = sent % workers;
    if (isRestless && sent >= workers && Math.random() < 0.01) {
      tellSupervisor(client, bus, 'worker_exit', identityOf(n), qos);
      pids[n] += workers;
    }
    const status = {
      ...identityOf(n),
      ...{ cps: figure(40), nps: figure(2), err: '0.00', load: figure(70), cpu: (1 + Number(figure(20))).toFixed(2) },
      mem: 20_000 + n,
      queue: [`crowd.service${n % services}`],
    };
    tellSupervisor(client, bus, 'worker_status', shuffled(status), qos);
  }
}
