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
export async function watchQueue(url, name = 'mail') {
  const session = await Session.open({ ...defaultSettings, sources: [url] });
  onTestFinished(() => session.close());
  const row = () => session.fleet.snapshot.queues.find((queue) => queue.name === name);
  const readings = [];
  session.fleet.subscribe(() => row() && readings.push(row()));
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
