import { onTestFinished } from 'vitest';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { hivetop, topJson } from './cli.ts';
import { eventually } from './processes.ts';

export async function queueJson(url, name = 'mail') {
  return (await topJson(url)).queues.find((queue) => queue.name === name);
}

export async function jobsJson(set, ...args) {
  const { code, stdout, stderr } = await hivetop(['queue', set, '--json', ...args]);
  if (code !== 0) throw new Error(`queue ${set} exited with ${code}: ${stderr}`);
  return JSON.parse(stdout);
}

/** Watches as the dashboard does, and keeps every reading of one queue. */
export async function watchQueue(url, name = 'mail', options = {}) {
  const session = await Session.open({ ...defaultSettings, sources: [url] }, options);
  onTestFinished(() => session.close());
  const row = () => session.fleet.snapshot.queues.find((queue) => queue.name === name);
  const readings = [];
  session.fleet.subscribe(() => row() && readings.push(row()));
  await session.requireSources();
  await eventually(row);
  return { session, row, readings };
}

/** Gives the URL of a user that may only read. */
export async function readOnlyUrl(server, client) {
  await client.call('acl', 'setuser', 'viewer', 'on', '>look', '~*', '+@read', '+@connection', '-@dangerous');
  return `redis://viewer:look@127.0.0.1:${server.port}`;
}

export function near(value, expected, share = 0.1) {
  return typeof value === 'number' && Math.abs(value - expected) <= expected * share;
}

/**
 * Runs `look` and gives what it cost the server: the commands used, the bytes sent, and the commands that take
 * 10 ms. A busy machine can stall any command, so one that shows in the slow log is timed again.
 */
export async function costOf(client, look) {
  await client.config('SET', 'slowlog-log-slower-than', 10_000);
  await Promise.all([client.config('RESETSTAT'), client.slowlog('RESET')]);
  await look();
  const [stats, logged] = await Promise.all([client.info('all'), client.slowlog('GET', 128)]);
  const slow = [];
  for (const [, , , [command, ...args]] of logged) {
    if (/more arguments\)$/.test(args.at(-1))) {
      // The log has cut it, so it cannot be sent again, and its mean time has to do.
      const mean = new RegExp(`cmdstat_${command}:.*usec_per_call=(\\d+)`, 'i').exec(stats)[1];
      if (mean >= 10_000) slow.push(command);
      continue;
    }
    await client.slowlog('RESET');
    for (let run = 0; run < 5; run++) await client.call(command, args);
    if ((await client.slowlog('LEN')) >= 5) slow.push([command, ...args].join(' '));
  }
  return {
    commands: [...stats.matchAll(/^cmdstat_([\w|]+):/gm)].map(([, name]) => name),
    bytes: Number(/total_net_output_bytes:(\d+)/.exec(stats)[1]),
    slow,
  };
}
