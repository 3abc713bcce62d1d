import { defineCommand } from '../command.ts';
import { checkQueueFlags, queueFlags, queueVerbs } from '../queue-flags.ts';

export const queue = defineCommand({
  name: 'queue',
  summary: 'list queues; find, retry, delete, promote and restore jobs; pause or resume a queue',
  usage: '[SOURCE…]',
  verbs: queueVerbs,
  flags: queueFlags,
  examples: [
    'hivetop queue list redis://localhost',
    'hivetop queue find redis://localhost --args 4127',
    'hivetop queue failed redis://localhost --error timeout',
    'hivetop queue retry redis://localhost --queue mail --error timeout --rate 50',
    'hivetop queue delete redis://localhost --queue mail --state waiting --name Newsletter',
    'hivetop queue restore redis://localhost --file undo.jsonl',
    'hivetop queue pause beanstalk://localhost --queue mail',
  ],
  async run(invocation) {
    checkQueueFlags(invocation);
    return (await import('../run-queue.ts')).runQueue(invocation);
  },
});
