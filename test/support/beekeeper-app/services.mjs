// What the stand-in workers serve. TestService.pm is the twin of `testService` for the real Beekeeper.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { logNameOf, topicOf } from './bus.mjs';

const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

export function testService({ identity, log }) {
  const logName = logNameOf(identity.class);
  const folder = process.env.BEEKEEPER_CONFIG_DIR;
  const release = readFileSync(join(folder, `${logName}.release`), 'utf8');
  if (release === 'broken') process.exit(99);
  if (release === 'dying') setTimeout(() => process.kill(process.pid, 'SIGKILL'), 3000);
  const methods = {
    work({ ms = 0, fail = false }) {
      if (release === 'failing') throw new Error('this release fails every call');
      block(ms);
      if (fail) throw new Error('this call was told to fail');
      return process.pid;
    },
    hang() {
      while (existsSync(join(folder, 'hold'))) block(200);
    },
    log({ level = 7, messages }) {
      for (const message of messages) log(level, message);
      return process.pid;
    },
  };
  return { name: logName.replaceAll('-', '.'), methods };
}

export async function logTail({ counts, joinGroup }) {
  const entries = [];
  for (const client of await joinGroup()) {
    client.on('message', (topic, payload) => {
      if (!topic.startsWith('log/')) return;
      counts.nps++;
      if (entries.push(JSON.parse(payload).params) > 20_000) entries.shift();
    });
    await client.subscribeAsync('log/#');
  }
  return {
    name: '_bkpr.logtail',
    tokenFor: () => 'BKPR_ADMIN',
    methods: { tail: ({ count }) => entries.slice(-(count || 10)) },
  };
}

/** As on Linux; elsewhere only whether it lives. The first CPU figure for a process counts its whole life. */
function measure(pid, ticksBefore) {
  process.kill(pid, 0);
  if (process.platform !== 'linux') return { mem: 1024, cpu: '0.20' };
  const [, resident, shared] = readFileSync(`/proc/${pid}/statm`, 'utf8').split(' ');
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ');
  const ticks = Number(stat[13]) + Number(stat[14]);
  const cpu = ((ticks - (ticksBefore.get(pid) ?? 0)) / 5).toFixed(2);
  ticksBefore.set(pid, ticks);
  return { mem: (resident - shared) * 4, cpu };
}

export async function supervisor({ identity, bus, joinGroup }) {
  const table = new Map();
  const clients = await joinGroup();
  const syncTopic = topicOf('msg', bus, '_sync.workers.set');
  const keyOf = ({ host, pool, pid }) => `${host}:${pool}:${pid}`;
  const store = (key, status) => (status ? table.set(key, status) : table.delete(key));
  function set(worker, status) {
    store(keyOf(worker), status);
    const entry = JSON.stringify([keyOf(worker), status, 1, Date.now() / 1000, process.pid]);
    for (const client of clients) client.publish(syncTopic, entry);
  }
  const merge = (status) => set(status, { ...table.get(keyOf(status)), ...status });
  const matching = (filter) =>
    [...table.values()].filter((row) =>
      ['host', 'pool', 'class'].every((key) => !filter[key] || row[key] === filter[key]),
    );

  clients[0].on('message', (topic, payload) => {
    if (topic !== syncTopic) return;
    const [key, status, , , sender] = JSON.parse(payload);
    if (sender !== process.pid) store(key, status);
  });
  await clients[0].subscribeAsync(syncTopic);

  const ticks = new Map();
  function check() {
    for (const row of matching({ host: identity.host })) {
      try {
        merge({ ...row, ...measure(row.pid, ticks) });
      } catch {
        set(row, null);
      }
    }
    setTimeout(check, 5000);
  }
  setTimeout(check, Math.random() * 5000);

  const methods = {
    worker_status: merge,
    worker_exit: (worker) => set(worker, null),
    get_workers_status: matching,
    restart_workers({ host, pool, class: workerClass }) {
      if ((host && host !== identity.host) || (pool && pool !== identity.pool)) return;
      for (const row of matching({ ...identity, class: workerClass })) {
        if (row.class !== identity.class) process.kill(row.pid, 'SIGTERM');
      }
    },
  };
  return {
    name: '_bkpr.supervisor',
    tokenFor: (method) => (method.startsWith('worker_') ? 'BKPR_SYSTEM' : 'BKPR_ADMIN'),
    methods,
  };
}
