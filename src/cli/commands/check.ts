import { commonFlags, defineCommand } from '../command.ts';
import { reportFlags, scopeFlags } from '../flags.ts';

export const check = defineCommand({
  name: 'check',
  summary: 'print the health findings; exit 1 if there are any, 3 if a source cannot be reached',
  usage: '[SOURCE…]',
  flags: { ...scopeFlags, ...reportFlags, ...commonFlags },
  examples: ['hivetop check redis://localhost', 'hivetop check --context prod --service payments --window 30 --json'],
  async run(invocation) {
    const { host, pool, service } = invocation.flags;
    const { printFindings } = await import('../print-fleet.ts');
    return printFindings(invocation, { host, pool, service });
  },
});
