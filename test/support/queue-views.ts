import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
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
export async function watchQueue(url, name = 'mail', { onFinished = onTestFinished, intervalMs, ...options } = {}) {
  const session = await Session.open({ ...defaultSettings, intervalMs, sources: [url] }, options);
  onFinished(() => session.close());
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

/** Runs the ACL lines of a page of the manual as they stand, and gives the URL of one of their users. */
export async function manualUserUrl(server, client, page, user) {
  const text = readFileSync(new URL(`../../docs/systems/${page}.md`, import.meta.url), 'utf8');
  for (const [line] of text.matchAll(/^ACL SETUSER .*/gm)) await client.call(...line.split(' '));
  return `redis://${user}:password@127.0.0.1:${server.port}`;
}

/** The commands that Redis calls dangerous, and that the user may run. */
export async function dangerousCommands(client, user) {
  const allowed = [];
  for (const command of await client.call('acl', 'cat', 'dangerous')) {
    const words = command.split('|');
    const [[, arity]] = await client.call('command', 'info', command);
    const args = Array(Math.abs(arity) - words.length).fill('0');
    if ((await client.call('acl', 'dryrun', user, ...words, ...args)) === 'OK') allowed.push(command);
  }
  return allowed;
}

/** How many commands a second the server runs, over the next `seconds`. */
export async function commandsPerSecond(client, seconds) {
  const total = async () => Number(/total_commands_processed:(\d+)/.exec(await client.info('stats'))[1]);
  const [before, began] = [await total(), performance.now()];
  await sleep(seconds * 1000);
  return ((await total()) - before - 1) / ((performance.now() - began) / 1000);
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
