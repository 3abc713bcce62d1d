import { commonFlags, type Flags } from './command.ts';
import { monitorFlags } from './monitor-flags.ts';

export const recordFlags = {
  dir: { type: 'string', value: 'DIR', summary: "the folder to record in (default: the context's recording)" },
  maxSize: { type: 'string', value: 'SIZE', default: '2GB', summary: 'remove the oldest files beyond this size' },
  maxAge: { type: 'string', value: 'SPAN', default: '14d', summary: 'keep this much recorded time' },
  skipLogs: { type: 'boolean', summary: 'store no logs' },
  ...monitorFlags,
  ...commonFlags,
} as const satisfies Flags;

export const exportFlags = {
  from: {
    type: 'string',
    aliases: ['since'],
    value: 'TIME',
    summary: 'where the span begins: 2h, 03:05 or an ISO time (default: the start)',
  },
  to: { type: 'string', aliases: ['until'], value: 'TIME', summary: 'where it ends (default: the end)' },
  output: {
    type: 'string',
    short: 'o',
    value: 'FILE',
    summary: 'the new file; Markdown if it ends in .md (default: named after the span)',
  },
  markdown: { type: 'boolean', summary: 'a timeline in Markdown, printed unless -o is given' },
  context: commonFlags.context,
} as const satisfies Flags;
