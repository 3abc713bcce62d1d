import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readProcess } from '../../src/process/processes.ts';
import { eventually, onCleanup, start, tempDir } from './processes.ts';
import { redisClient } from './redis.ts';

const appFile = fileURLToPath(new URL('./sidekiq-app.rb', import.meta.url));

/** Debian's Sidekiq, unless SIDEKIQ_BIN names the launcher of another version. */
const sidekiqBin = process.env.SIDEKIQ_BIN ?? 'sidekiq';

export function jobPayload(name, args = [], fields = {}) {
  const now = Date.now() / 1000;
  const jid = randomBytes(12).toString('hex');
  return { class: name, args, queue: 'default', jid, retry: true, created_at: now, enqueued_at: now, ...fields };
}

/**
 * A real Sidekiq application on a Redis from `startRedis`. Its jobs are WorkJob(id, seconds), which
 * writes to a ledger, and FailJob(message). Give `command()` and `env` to a supervisor, or call `start`.
 */
export function sidekiqApp(redis) {
  const dir = tempDir();
  const [ledgerFile, deployFile] = [join(dir, 'ledger'), join(dir, 'deploy')];
  writeFileSync(ledgerFile, '');
  const client = redisClient(redis);
  const app = {
    client,
    env: { REDIS_URL: redis.url, LEDGER_FILE: ledgerFile, DEPLOY_FILE: deployFile },

    command({ tag = 'shop', concurrency = 5, queues = ['default'], shutdownSec = 25 } = {}) {
      const options = [
        '-r',
        appFile,
        '-e',
        'production',
        '-g',
        tag,
        '-c',
        String(concurrency),
        '-t',
        String(shutdownSec),
      ];
      return [sidekiqBin, ...options, ...queues.flatMap((queue) => ['-q', queue])];
    },

    /** Resolves after the first heartbeat. With `respawn`, a shell loop starts a new process for each that ends. */
    async start({ respawn = false, skewSec, ...options } = {}) {
      const loop = ['sh', '-c', 'while :; do "$@"; sleep 0.2; done', 'sh'];
      const [command, ...args] = [...(respawn ? loop : []), ...app.command(options)];
      const worker = start(command, args, { env: { ...app.env, CLOCK_SKEW_SEC: skewSec } });
      await eventually(async () => {
        const pid = respawn ? Number(/pid=(\d+)/.exec(worker.stdout)?.[1]) : worker.pid;
        return (await app.processes()).some((found) => found.pid === pid);
      }, 40_000);
      return worker;
    },

    /** The processes that are registered now, as Sidekiq describes them. */
    async processes() {
      const hashes = await Promise.all((await client.smembers('processes')).map((id) => client.hgetall(id)));
      return hashes
        .filter((hash) => hash.info)
        .map(({ info, quiet, busy }) => ({ ...JSON.parse(info), quiet: quiet === 'true', busy: Number(busy) }));
    },

    /** A last heartbeat can register a process again just as it exits. */
    livingProcesses: async () => (await app.processes()).filter(({ pid }) => readProcess(pid) !== null),

    async push(name, args = [], fields = {}) {
      const job = jobPayload(name, args, fields);
      await client.multi().sadd('queues', job.queue).lpush(`queue:${job.queue}`, JSON.stringify(job)).exec();
      return job;
    },

    /** Pushes WorkJobs numbered from 0 at a steady pace. `stop()` gives how many there were. */
    feed(perSec, { seconds = 0, queue = 'default' } = {}) {
      const began = performance.now();
      const pushes = [];
      const timer = setInterval(() => {
        while (pushes.length < ((performance.now() - began) * perSec) / 1000) {
          pushes.push(app.push('WorkJob', [pushes.length, seconds], { queue }));
          // A push that fails matters only to one who calls `stop`.
          pushes.at(-1).catch(() => {});
        }
      }, 20);
      onCleanup(() => clearInterval(timer));
      return {
        async stop() {
          clearInterval(timer);
          return (await Promise.all(pushes)).length;
        },
      };
    },

    /** The ids of the WorkJobs that reached `event` (start or done), in rising order: in `pids`, or in any process. */
    ledger(event = 'done', pids) {
      const lines = readFileSync(ledgerFile, 'utf8')
        .split('\n')
        .map((line) => line.split(' '));
      return lines
        .filter(([word, , pid]) => word === event && (!pids || pids.includes(Number(pid))))
        .map(([, id]) => Number(id))
        .sort((a, b) => a - b);
    },

    /** Processes that start from now on `crash` after three seconds, `fail` every job, or are `good`. */
    deploy: (kind) => writeFileSync(deployFile, kind),
  };
  return app;
}

export function failedJob(name, message, fields = {}) {
  const failure = { error_class: 'RuntimeError', error_message: message, failed_at: Date.now() / 1000, retry_count: 0 };
  return JSON.stringify(jobPayload(name, [], { ...failure, ...fields }));
}

/** Writes one heartbeat as Sidekiq 6 does. `info` and `hash` override its fields; undefined leaves one out. */
export async function writeHeartbeat(
  client,
  pid,
  { prefix = '', ttl = 60, clockSec = 0, info = {}, hash = {}, identity = `app-1:${pid}:0123456789ab` } = {},
) {
  const now = Date.now() / 1000 + clockSec;
  const about = {
    hostname: 'app-1',
    started_at: now - 600,
    pid,
    tag: 'shop',
    concurrency: 10,
    queues: ['default'],
    labels: [],
    identity,
    ...info,
  };
  const fields = { info: JSON.stringify(about), busy: 0, beat: now, quiet: 'false', rss: 2048, rtt_us: 150, ...hash };
  await Promise.all([
    client.hset(prefix + identity, JSON.parse(JSON.stringify(fields))),
    ttl && client.pexpire(prefix + identity, Math.round(ttl * 1000)),
    client.sadd(`${prefix}processes`, identity),
  ]);
  return identity;
}

/** 1,000 queues, a million waiting jobs and 100,000 failed ones. `beat()` writes 1,000 processes' heartbeats, `beatOne(n)` one. */
export async function largeSidekiq(client) {
  const fill = `
    local q, now = ARGV[1], tonumber(ARGV[2])
    local function job(n, rest)
      return '{"retry":true,"queue":"q' .. q .. '","class":"Job' .. n % 20 .. '","args":[' .. n .. '],"jid":"' .. q .. '-' .. n .. '","enqueued_at":' .. now .. rest .. '}'
    end
    redis.call('SADD', 'queues', 'q' .. q)
    local waiting = {}
    for n = 1, 1000 do waiting[n] = job(n, '') end
    redis.call('LPUSH', 'queue:q' .. q, unpack(waiting))
    for n = 1, 100 do
      local at = now - n * 100 - q / 10
      local failure = ',"error_class":"Timeout","error_message":"no answer","retry_count":3,"failed_at":' .. at
      redis.call('ZADD', n > 90 and 'dead' or 'retry', n > 90 and at or at + 86400, job(1000 + n, failure))
    end`;
  const all = Array.from({ length: 1000 }, (_, at) => at);
  const startedAt = Date.now() / 1000 - 600;
  await Promise.all(all.map((at) => client.eval(fill, 0, at, Math.floor(Date.now() / 1000))));
  const beatOne = async (at) => {
    const info = {
      hostname: `app-${at % 50}`,
      tag: `service-${at % 25}`,
      queues: [`q${at}`],
      version: '8.1.7',
      started_at: startedAt,
    };
    const identity = await writeHeartbeat(client, 1000 + at, { info, hash: { busy: 1 } });
    const work = {
      queue: `q${at}`,
      payload: JSON.stringify(jobPayload('Job1')),
      run_at: Math.floor(Date.now() / 1000),
    };
    await Promise.all([
      client.hset(`${identity}:work`, 'thread', JSON.stringify(work)),
      client.incrby('stat:processed', 10),
    ]);
  };
  return { beatOne, beat: () => Promise.all(all.map(beatOne)) };
}

/**
 * Stands in for running processes: each of `infos` beats every `beatMs`, and not all at once. `onBeat(at)` runs just
 * before a process's heartbeat, as its counts are flushed. Gives the function that stops them.
 */
export async function keepBeating(client, infos, { beatMs = 5000, onBeat = async (_at) => {} } = {}) {
  const startedAt = Date.now() / 1000 - 600;
  const beat = (at, agoSec = 0) =>
    writeHeartbeat(client, 1000 + at, {
      ttl: 60 - agoSec,
      clockSec: -agoSec,
      info: { started_at: startedAt, ...infos[at] },
    });
  const stepMs = beatMs / infos.length;
  await Promise.all(infos.map((_, at) => beat(at, (beatMs - (at + 1) * stepMs) / 1000)));
  const began = performance.now();
  let beats = 0;
  const timer = setInterval(() => {
    for (; (beats + 1) * stepMs <= performance.now() - began; beats++) {
      const at = beats % infos.length;
      onBeat(at)
        .then(() => beat(at))
        .catch(() => {});
    }
  }, 20);
  onCleanup(() => clearInterval(timer));
  return () => clearInterval(timer);
}

/** Adds `count` failed jobs of about 1 kB to the retry or dead set, the first at score `from` and one every `stepSec`. */
export function fillFailures(client, set, count, from, stepSec = 1) {
  const job = `'{"queue":"default","class":"A","jid":"old' .. n .. '","args":["' .. string.rep('x', 880) .. '"],"error_message":"no answer","retry_count":3,"failed_at":' .. (ARGV[2] - 1000 - n) .. '}'`;
  const fill = `for n = 1, ${count} do redis.call('ZADD', KEYS[1], ARGV[1] + n * ${stepSec}, ${job}) end`;
  return client.eval(fill, 1, set, from, Math.floor(Date.now() / 1000));
}
