import { expect, test } from 'vitest';
import { queue } from '../../src/cli/commands/queue.ts';
import { parseInvocation } from '../../src/cli/parse.ts';
import { checkQueueFlags } from '../../src/cli/queue-flags.ts';

test.each([
  ['pause -q a --limit 3', 'does not take --limit'],
  ['list --match x', 'does not take --match'],
  ['failed --all', 'does not take --all'],
  ['failed --dry-run', 'does not take --dry-run'],
  ['waiting --window 5', 'does not take --window'],
  ['waiting --state dead', 'has no dead jobs'],
  ['restore --file f -q a', 'does not take --queue'],
  ['retry -q a --all --file f', 'does not take --file'],
  ['retry -q a --all --id 1', 'either --id ID or --all'],
  ['retry --all', 'needs --queue'],
  ['delete -q a --state waiting', 'either --id ID or --all'],
  ['find', 'needs --id'],
  ['restore', 'needs --file'],
])('queue %s is refused', (line, message) => {
  expect(() => checkQueueFlags(parseInvocation(queue, line.split(' '), []))).toThrow(message);
});
