import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { failedJob, jobPayload, keepBeating } from '../support/sidekiq.ts';
import { database } from './fixtures.ts';

const manual = (page) => readFileSync(new URL(`../../docs/systems/${page}.md`, import.meta.url), 'utf8');
const looking = /^ACL SETUSER hivetop on >password (.*)$/m.exec(manual('redis'))[1];
const rulesFor = (action) => new RegExp(`^\\| ${action}[^|]* \\| \`(\\+.*)\` \\|$`, 'm').exec(manual('sidekiq'))[1];

test("the manual's permissions are enough for each action, and allow nothing dangerous", async () => {
  const { url, client } = await database();
  await keepBeating(client, [{}]);
  await client.zadd('dead', 1, failedJob('A', 'x'), 2, failedJob('B', 'x'));
  await client.zadd('schedule', 4e9, JSON.stringify(jobPayload('C')));
  const as = async (rules) => {
    await client.acl('SETUSER', 'operator', 'reset', 'on', '>pw', ...`${looking} ${rules}`.trim().split(' '));
    for (const command of [['flushall'], ['keys', '*'], ['config', 'get', '*'], ['shutdown']])
      expect(await client.call('acl', 'dryrun', 'operator', ...command)).not.toBe('OK');
    return url.replace('//', '//operator:pw@');
  };
  const run = async (action, ...args) => {
    const { code, stdout, stderr } = await hivetop(['queue', ...args, await as(rulesFor(action)), '--yes', '--json']);
    expect(code, stdout + stderr).toBe(0);
    return jsonLines(stdout).at(-1);
  };

  expect((await topJson(await as(''))).sources[0].notices.join()).not.toMatch(/may not/);
  await as(rulesFor('Restart'));
  const chosen = (name) => ['--queue', 'default', '--name', name];
  await run('Retry', 'retry', ...chosen('A'));
  await run('Retry', 'promote', ...chosen('C'));
  const deletes = [
    await run('Delete', 'delete', ...chosen('B')),
    await run('Delete', 'delete', ...chosen('A'), '--state', 'waiting'),
  ];
  expect([await client.zcard('dead'), await client.llen('queue:default')]).toEqual([0, 1]);
  for (const { backup } of deletes) await run('Restore', 'restore', '--file', backup);
  expect([await client.zcard('dead'), await client.llen('queue:default')]).toEqual([1, 2]);
});
