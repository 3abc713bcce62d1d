import { commonFlags, defineCommand } from '../command.ts';
import { atFlag, reportFlags, scopeFlags } from '../flags.ts';
import { printFleet } from '../print-fleet.ts';
import { watchFleet } from '../watch-fleet.ts';

export const top = defineCommand({
  name: 'top',
  summary: 'the dashboard (the default command), or its numbers printed once',
  usage: '[SOURCE…]',
  flags: {
    ...scopeFlags,
    list: { type: 'boolean', short: 'l', summary: 'show workers rather than services' },
    batch: { type: 'boolean', short: 'b', summary: 'print once and exit, as when stdout is no terminal' },
    ...atFlag,
    ...reportFlags,
    ascii: { type: 'boolean', summary: 'draw with ASCII only' },
    ...commonFlags,
  },
  examples: [
    'hivetop redis://localhost',
    'hivetop beanstalk://queue-1 supervisor:///var/run/supervisor.sock',
    'hivetop top --context prod --service payments --list',
    'hivetop top mqtt://broker --json',
  ],
  run(invocation) {
    const { flags } = invocation;
    const scope = { host: flags.host, pool: flags.pool, service: flags.service };
    // With logs on stdin, keys are read from the terminal itself.
    const hasKeys = process.stdin.isTTY || invocation.operands.includes('-');
    const once = flags.batch || flags.json || !process.stdout.isTTY || !hasKeys;
    if (!once) return watchFleet(invocation, scope, { startOnWorkers: flags.list, ascii: flags.ascii });
    return printFleet(invocation, scope);
  },
});
