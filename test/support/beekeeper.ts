import { execFileSync } from 'node:child_process';
import { appendFileSync, chmodSync, copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { connectBus, logNameOf, rpc, tokenOf, topicOf } from './beekeeper-app/bus.mjs';
import { eventually, onCleanup, start, tempDir } from './processes.ts';
import { startMosquitto } from './servers.ts';

/** A checkout of the real Beekeeper. Without it, small stand-in processes speak its protocol. */
export const beekeeperHome = process.env.BEEKEEPER_HOME || null;
export const beekeeperName = beekeeperHome ? 'the real Beekeeper' : 'stand-ins for Beekeeper';

export const supervisorClass = 'Beekeeper::Service::Supervisor::Worker';
export const logTailClass = 'Beekeeper::Service::LogTail::Worker';
export const password = 'def/456#x';

const appFile = (name) => fileURLToPath(new URL(`beekeeper-app/${name}`, import.meta.url));

/** What the manual says is enough to watch, for the user "hivetop". */
const [leastAcl] = /^user hivetop\n(topic .*\n)+/m.exec(
  readFileSync(new URL('../../docs/systems/beekeeper.md', import.meta.url), 'utf8'),
);

/** A broker as strict as Beekeeper's production set-up. `listeners` holds more lines of mosquitto.conf. */
export function startBus(listeners = '') {
  const [users, acl] = ['users', 'acl'].map((name) => join(tempDir(), name));
  execFileSync('mosquitto_passwd', ['-c', '-b', users, 'backend', password]);
  execFileSync('mosquitto_passwd', ['-b', users, 'hivetop', password]);
  const grants = [...['req', 'msg', 'res', 'log'].map((tree) => `readwrite ${tree}`), 'write priv'];
  writeFileSync(acl, `pattern read priv/%c/#\nuser backend\n${grants.map((grant) => `topic ${grant}/#\n`).join('')}`);
  appendFileSync(acl, leastAcl);
  const limits = 'max_qos 1\nretain_available false\nmax_queued_messages 10000';
  return startMosquitto(`${limits}\nallow_anonymous false\npassword_file ${users}\nacl_file ${acl}\n${listeners}`);
}

export function busUrl(port, { scheme = 'mqtt', bus = 'backend-1' } = {}) {
  return `${scheme}://backend:${encodeURIComponent(password)}@127.0.0.1:${port}?bus=${bus}&role=backend`;
}

/** A client of one bus. `call` gives the JSON-RPC response, or null if none comes. */
async function startCaller(bus) {
  const client = await connectBus(bus, { reconnectPeriod: 200 });
  client.on('error', () => {});
  onCleanup(() => client.end(true));
  const responseTopic = `priv/${client.options.clientId}`;
  const pending = new Map();
  client.on('message', (topic, payload) => {
    const response = topic === responseTopic && JSON.parse(payload);
    pending.get(response.id)?.(response);
  });
  await client.subscribeAsync(responseTopic);
  let lastId = 0;
  function call(method, params = {}, timeoutMs = 10_000) {
    const id = ++lastId;
    const properties = { responseTopic, userProperties: { auth: tokenOf(bus, 'BKPR_ADMIN') } };
    client.publish(topicOf('req', bus, method.replace(/\.\w+$/, '')), rpc({ method, params, id }), {
      qos: 1,
      properties,
    });
    return new Promise((resolve) => {
      pending.set(id, resolve);
      setTimeout(resolve, timeoutMs, null).unref();
    }).finally(() => pending.delete(id));
  }
  return { client, call };
}

/**
 * Starts pools on real Mosquitto, and waits until their workers are up and measured.
 * `pools` maps a pool id to its worker counts by class. With `group`, each pool has a bus of its own,
 * and a broker of its own unless `oneBroker` is set.
 * A class such as Shop::Cart::Worker serves `work {ms}`, `log {level, messages}` and `hang`.
 */
export async function startBeekeeper(
  pools,
  { group = false, oneBroker = false, listeners = '', home = beekeeperHome } = {},
) {
  const poolIds = Object.keys(pools);
  const brokers = await Promise.all((group && !oneBroker ? poolIds : ['only']).map(() => startBus(listeners)));
  const buses = (oneBroker ? poolIds.map(() => brokers[0]) : brokers).map(({ port }, at) => ({
    ...(oneBroker && { auth_salt: 'shared' }),
    ...{ bus_id: `backend-${at + 1}`, bus_role: 'backend', default: Number(at === 0) },
    ...{ host: '127.0.0.1', port, username: 'backend', password },
  }));
  const configDir = tempDir();
  const plans = poolIds.map((pool_id, at) => ({
    pool_id,
    pidfile: join(configDir, `${pool_id}.pid`),
    bus_id: buses[group ? at : 0].bus_id,
    workers: Object.fromEntries(Object.entries(pools[pool_id]).map(([name, worker_count]) => [name, { worker_count }])),
  }));
  // Started by root, the real pool runs as nobody.
  chmodSync(configDir, 0o755);
  writeFileSync(join(configDir, 'bus.config.json'), JSON.stringify(buses));
  writeFileSync(join(configDir, 'pool.config.json'), JSON.stringify(plans));
  copyFileSync(appFile('TestService.pm'), join(configDir, 'TestService.pm'));
  const env = { BEEKEEPER_CONFIG_DIR: configDir, ...(home && { PERL5LIB: `${join(home, 'lib')}:${configDir}` }) };
  const callers = await Promise.all(buses.map(startCaller));
  const methodOf = (workerClass, method) => `${logNameOf(workerClass).replaceAll('-', '.')}.${method}`;

  const app = {
    brokers,
    urls: buses.map(({ port, bus_id }) => busUrl(port, { bus: bus_id })),
    url: busUrl(buses[0].port),
    /** With it, hivetop and the stock tools find the config files. */
    env,
    /** An MQTT.js client of the first bus. */
    client: callers[0].client,

    /** What workers that start from now on will run: ok, broken (does not compile), failing or dying (after 3 s). */
    deploy(workerClass, release) {
      writeFileSync(join(configDir, `${logNameOf(workerClass)}.release`), release);
      const file = join(configDir, `${workerClass.replaceAll('::', '/')}.pm`);
      mkdirSync(dirname(file), { recursive: true });
      const body = release === 'broken' ? 'sub release {' : `sub release { '${release}' }`;
      writeFileSync(file, `package ${workerClass};\nuse parent 'TestService';\n${body}\n1;\n`);
    },

    call: (workerClass, method, params, at = 0) => callers[at].call(methodOf(workerClass, method), params),

    /** The supervisor's own table. */
    table: async () => (await callers[0].call('_bkpr.supervisor.get_workers_status', {}, 2000)).result,

    async pids(workerClass, pool) {
      const rows = (await app.table()).filter((row) => row.class === workerClass && (!pool || row.pool === pool));
      return rows.map((row) => Number(row.pid)).sort((a, b) => a - b);
    },

    /** Steady calls. `stop` waits for the last answers, and counts the calls that were lost or failed. */
    load(workerClass, perSec, { at = 0, ms = 0 } = {}) {
      const calls = [];
      const began = performance.now();
      const timer = setInterval(() => {
        while (calls.length < ((performance.now() - began) * perSec) / 1000)
          calls.push(app.call(workerClass, 'work', { ms }, at));
      }, 5);
      onCleanup(() => clearInterval(timer));
      return {
        async stop() {
          clearInterval(timer);
          const responses = await Promise.all(calls);
          const count = (test) => responses.filter(test).length;
          return {
            sent: calls.length,
            lost: count((response) => !response),
            failed: count((response) => response?.error),
          };
        },
      };
    },

    /** Blocks one worker of the class in a handler. Gives the function that lets it go. */
    hang(workerClass) {
      writeFileSync(join(configDir, 'hold'), '');
      app.call(workerClass, 'hang');
      return () => rmSync(join(configDir, 'hold'));
    },

    /** Made-up workers on made-up hosts, which report as real ones do. All are in the table after 5 s. */
    crowd: (workers, services = 50, kind = 'steady') =>
      start(process.execPath, [appFile('crowd.mjs'), workers, services, kind], { env }),

    /** Log entries that read "entry 00000001 …" and so on. Await `.exited` for the last. */
    flood: (count, perSec) => start(process.execPath, [appFile('flood.mjs'), count, perSec], { env }),

    /** Waits until every worker is listed, and its first report and first CPU figure are behind it. */
    async settle() {
      const total = plans
        .flatMap((plan) => Object.values(plan.workers))
        .reduce((sum, { worker_count }) => sum + worker_count, plans.length);
      await eventually(
        async () => (await app.table()).filter((row) => row.pool !== 'crowd' && row.mem).length === total,
        40_000,
      );
      await sleep(5200);
    },
  };

  const classes = new Set(plans.flatMap((plan) => Object.keys(plan.workers)));
  for (const workerClass of classes) if (workerClass !== logTailClass) app.deploy(workerClass, 'ok');
  app.pools = poolIds.map((id) => {
    const options = { env, stdio: 'ignore' };
    if (!home) return start(process.execPath, [appFile('pool.mjs'), id], options);
    // bin/bkpr runs in taint mode, which refuses a pid file that is named in the config.
    const bkpr = ['-MBeekeeper::WorkerPool', '-e', 'Beekeeper::WorkerPool->new->run', '--'];
    return start('perl', [...bkpr, '--pool', id, '--foreground', 'start'], options);
  });
  await app.settle();
  return app;
}
