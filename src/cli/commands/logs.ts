import { defineCommand } from '../command.ts';
import { logsFlags } from '../logs-flags.ts';

export const logs = defineCommand({
  name: 'logs',
  summary: "print the workers' logs, or follow them",
  usage: '[SOURCE…]',
  flags: logsFlags,
  examples: [
    'hivetop logs mqtt://broker-1 -f',
    "hivetop logs -f -l warning -s payments -m 'timeout|refused' -e healthcheck",
    "hivetop logs 'file:///var/log/shop/*.log' --since 10m --patterns",
    'hivetop logs --field jobId=568',
    'hivetop logs --context prod --since 15m --json',
  ],
  run: async (invocation) => (await import('../print-logs.ts')).printLogs(invocation),
});
