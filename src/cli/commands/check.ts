import { commonFlags, defineCommand } from '../command.ts';
import { reportFlags, scopeFlags } from '../flags.ts';
import { printFindings } from '../print-fleet.ts';

export const check = defineCommand({
  name: 'check',
  summary: 'print the findings, and what could not be judged; exit 1 on trouble, 3 if a source is lost or stale',
  usage: '[SOURCE…]',
  flags: { ...scopeFlags, ...reportFlags, ...commonFlags },
  examples: ['hivetop check redis://localhost', 'hivetop check --context prod --service payments --window 30 --json'],
  run(invocation) {
    const { host, pool, service } = invocation.flags;
    return printFindings(invocation, { host, pool, service });
  },
});
