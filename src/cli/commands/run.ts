import { defineCommand } from '../command.ts';
import { runFlags } from '../run-flags.ts';

export const run = defineCommand({
  name: 'run',
  summary: 'run any command as a watched pool of workers',
  usage: '[--name NAME] [--count N] [--to URL] -- COMMAND…',
  flags: runFlags,
  examples: [
    'hivetop run --count 4 --ok processing --fail ERROR -- perl daemon.pl',
    'hivetop run --name poller --count 4 --ok processing --idle polling --to redis://localhost -- perl daemon.pl',
    'hivetop run --file pool.json --to mqtt://broker',
  ],
  run: async (invocation) => (await import('../run-pool.ts')).runPool(invocation),
});
