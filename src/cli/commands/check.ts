import { commonFlags, defineCommand } from '../command.ts';
import { atFlag, reportFlags, scopeFlags } from '../flags.ts';
import { followFindings } from '../follow-findings.ts';
import { printFindings } from '../print-fleet.ts';

export const check = defineCommand({
  name: 'check',
  summary: 'print the findings, and what could not be judged; exit 1 on trouble, 3 if a source is lost or stale',
  usage: '[SOURCE…]',
  flags: {
    ...scopeFlags,
    follow: {
      type: 'boolean',
      short: 'f',
      summary: 'keep watching, and print each finding when raised and when cleared',
    },
    ...atFlag,
    ...reportFlags,
    ...commonFlags,
  },
  examples: [
    'hivetop check redis://localhost',
    'hivetop check --context prod --service payments --window 30 --json',
    'hivetop check --context prod --follow',
    'hivetop check recording:///var/lib/hivetop --at 03:05',
  ],
  run(invocation) {
    const { host, pool, service, follow } = invocation.flags;
    return (follow ? followFindings : printFindings)(invocation, { host, pool, service });
  },
});
