// Stands in for a Beekeeper worker, quirks included: a first report of no calls, figures as strings, exceptions that count
// twice, no reports while a handler blocks, and a linger of 2 s on TERM.
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectBus, logNameOf, readConfig, rpc, tellSupervisor, tokenOf, topicOf } from './bus.mjs';
import { logTail, supervisor, testService } from './services.mjs';

const [pool, workerClass] = process.argv.slice(2);
const buses = readConfig('bus.config.json');
const busId = readConfig('pool.config.json').find(({ pool_id }) => pool_id === pool).bus_id;
const bus = buses.find(({ bus_id }) => bus_id === busId);
const identity = { class: workerClass, host: hostname(), pool, pid: process.pid };
const counts = { cps: 0, nps: 0, err: 0, load: 0.05 };

const client = await connectBus(bus, { reconnectPeriod: 0, properties: { receiveMaximum: 1 } });
client.on('close', () => process.exit(1)).on('error', () => process.exit(1));

function log(level, message) {
  const { host, pid } = identity;
  const service = logNameOf(workerClass);
  const params = { level: String(level), service, host, pool, pid, message, tstamp: Date.now() / 1000 };
  client.publish(`log/${level}/${service}`, rpc({ method: 'info', params }));
}

const others = buses.filter((other) => other !== bus && other.bus_role === bus.bus_role);
const joinGroup = async () => [client, ...(await Promise.all(others.map((other) => connectBus(other))))];
const builtIn = {
  'Beekeeper::Service::Supervisor::Worker': supervisor,
  'Beekeeper::Service::LogTail::Worker': logTail,
};
const { name, methods, tokenFor } = await (builtIn[workerClass] ?? testService)({
  identity,
  bus,
  counts,
  log,
  joinGroup,
});
const topics = [`$share/BKPR/${topicOf('req', bus, name)}`, `${topicOf('msg', bus, name)}/#`];

function answer({ method, params }, token) {
  const short = method.slice(name.length + 1);
  if (tokenFor && token !== tokenOf(bus, tokenFor(short)))
    return { error: { code: -403, message: 'Request not authorized' } };
  try {
    return { result: methods[short](params ?? {}) ?? null };
  } catch (error) {
    counts.err += 2;
    log(4, error.message);
    return { error: { code: -32000, message: 'Server error' } };
  }
}

client.on('message', (topic, payload, { properties }) => {
  if (!topic.startsWith(topicOf('req', bus, name)) && !topic.startsWith(topicOf('msg', bus, name))) return;
  const began = performance.now();
  counts[topic.startsWith('req/') ? 'cps' : 'nps']++;
  try {
    const request = JSON.parse(payload);
    const response = answer(request, properties?.userProperties?.auth);
    if (request.id !== undefined) client.publish(properties.responseTopic, rpc({ ...response, id: request.id }));
  } catch {
    counts.err++;
  }
  counts.load += (performance.now() - began) / 10;
});
await client.subscribeAsync({ [topics[0]]: { qos: 1 }, [topics[1]]: { qos: 0 } });

let reportedAt = performance.now() - 1000;
function report() {
  const seconds = (performance.now() - reportedAt) / 1000;
  reportedAt = performance.now();
  const rates = Object.fromEntries(Object.entries(counts).map(([key, count]) => [key, (count / seconds).toFixed(2)]));
  Object.assign(counts, { cps: 0, nps: 0, err: 0, load: 0 });
  tellSupervisor(client, bus, 'worker_status', { ...identity, ...rates, queue: [name] });
}
report();
setTimeout(() => {
  report();
  setInterval(() => {
    const wasBlocked = performance.now() - reportedAt > 10_000;
    report();
    // Perl's timer makes up for the turns that it missed.
    if (wasBlocked) report();
  }, 5000);
}, Math.random() * 5000);

let leaving = false;
process.on('SIGTERM', async () => {
  if (leaving) return;
  leaving = true;
  await client.unsubscribeAsync(topics[0]);
  await sleep(2000);
  await tellSupervisor(client, bus, 'worker_exit', identity);
  process.exit(0);
});
