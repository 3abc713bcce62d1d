import { defineCommand } from '../command.ts';
import { restartFlags } from '../restart-flags.ts';

export const restart = defineCommand({
  name: 'restart',
  summary: 'replace workers one at a time, each replacement seen healthy before the next',
  usage: '[SOURCE…]',
  flags: restartFlags,
  examples: [
    'hivetop restart redis://localhost --service mailer',
    'hivetop restart mqtt://broker --pool web --skip-singletons --dry-run',
    'hivetop restart --context prod --all --yes --json',
  ],
  run: async (invocation) => (await import('../run-restart.ts')).runRestart(invocation),
});
