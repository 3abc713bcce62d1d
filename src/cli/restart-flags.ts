import { commonFlags, type Flags } from './command.ts';
import { stopFlags, targetFlags, writeFlags } from './flags.ts';

const day = 86_400;

export const restartFlags = {
  ...targetFlags,
  delay: {
    type: 'number',
    short: 'd',
    default: 0,
    max: day,
    value: 'SECONDS',
    summary: 'pause after each verified step',
  },
  timeout: {
    type: 'number',
    min: 1,
    max: day,
    value: 'SECONDS',
    summary: 'how long a worker may take to drain, and its replacement to come up (60 on most systems)',
  },
  watch: {
    type: 'number',
    max: day,
    value: 'SECONDS',
    summary: "how long each service's first replacement, and the last of all, are watched (default 10)",
  },
  parallel: {
    type: 'number',
    whole: true,
    min: 1,
    default: 1,
    value: 'N',
    summary: 'how many workers may be down at once',
  },
  ...stopFlags,
  allowIdle: { type: 'boolean', summary: 'do not wait for a replacement to be seen to work' },
  skipSingletons: {
    type: 'boolean',
    summary: 'leave out workers that are the only one of their service, program or queue',
  },
  skipStuck: { type: 'boolean', summary: 'go on without a worker that does not drain in time' },
  killAfter: { type: 'number', max: day, value: 'SECONDS', summary: 'kill a worker that has not drained by then' },
  ...writeFlags,
  ...commonFlags,
} as const satisfies Flags;
