import { expect, test } from 'vitest';
import { createBullQueue } from '../support/bullmq.ts';
import { hivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { addKeys, redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

async function startMail() {
  const server = await startRedis();
  const mail = await createBullQueue(server);
  await mail.startWorker();
  return { server, mail };
}

test.concurrent('a finding about errors names their commonest pattern', async () => {
  const { server, mail } = await startMail();
  mail.feed(10, (count) => ({ failTimes: 1, error: `card ${4000 + count} declined` }));
  await eventually(() => mail.runs('failed').length > 5);
  const { code, stdout } = await hivetop(['check', server.url]);
  expect([code, stdout]).toEqual([
    1,
    expect.stringMatching(/^mail: .*of jobs failing.*, mostly ".*card <\*> declined/),
  ]);
});

test.concurrent('a job that hangs fails the check, and before that it is said what was not judged', async () => {
  const { server, mail } = await startMail();
  const ids = await mail.add(31, { ms: 600_000 });
  await eventually(() => mail.runs('start').length === 1);
  const early = await hivetop(['check', server.url]);
  expect([early.code, early.stdout]).toEqual([
    0,
    'ok: no findings in 1 service\nnot judged: growth of queue mail: that needs --window 30\n',
  ]);

  // As if it had begun two minutes ago, and its event had been trimmed.
  const later = redisClient(server).multi().xtrim('bull:mail:events', 'MAXLEN', 0);
  for (const id of ids) later.hincrby(`bull:mail:${id}`, 'timestamp', -120_000);
  await later.hset(`bull:mail:${ids[0]}`, 'processedOn', Date.now() - 120_000).exec();
  const { code, stdout } = await hivetop(['check', '--json', server.url]);
  expect([code, JSON.parse(stdout)]).toMatchObject([
    1,
    {
      healthy: false,
      findings: [
        {
          kind: 'stuck',
          text: expect.stringMatching(/^queue mail: 1 job running for 2m.*, nothing finishing, 30 waiting/),
        },
      ],
      unjudged: expect.arrayContaining([expect.objectContaining({ subjects: ['mail'], blocking: false })]),
    },
  ]);
});

test.concurrent('a long search shows its progress on stderr, and leaves stdout to the data', async () => {
  const { server } = await startMail();
  await addKeys(redisClient(server), 200_000);
  const { port } = await startProxy(server.port, { roundTripMs: 400 });
  const { code, stdout, stderr } = await hivetop(['top', '--json', `redis://127.0.0.1:${port}`]);
  expect(stderr).toMatch(/^hivetop: redis:\S+ searching.*\d+%$/m);
  expect([code, JSON.parse(stdout)]).toMatchObject([
    0,
    { sources: [{ searching: false }], queues: [{ name: 'mail' }] },
  ]);
});
