import { noSuchQueue, queuesNamed } from '../operations/jobs/queue-names.ts';
import { queueJson } from './fleet-json.ts';
import { formatQueues } from './fleet-text.ts';
import { print, printJson } from './output.ts';
import type { QueueInvocation } from './queue-flags.ts';
import { printNotices, reportFailures, withSession } from './with-session.ts';

export function printQueues(invocation: QueueInvocation): Promise<number> {
  const { queue: name, window: windowSec, json } = invocation.flags;
  return withSession(invocation, { once: true, queue: name }, async (session) => {
    const snapshot = await session.sample({ windowSec });
    const exitCode = await reportFailures(session);
    const queues = name === undefined ? snapshot.queues : queuesNamed(snapshot.queues, name);
    if (name !== undefined && queues.length === 0) throw noSuchQueue(snapshot.queues, name);
    printNotices(snapshot);
    if (json) printJson(queues.map(queueJson));
    else print(await formatQueues(queues, snapshot));
    return exitCode;
  });
}
