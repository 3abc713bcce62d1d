import { commonFlags, type Flags } from './command.ts';
import { atFlag } from './flags.ts';

const regex = { type: 'string', value: 'REGEX', multiple: true } as const;

export const logsFlags = {
  number: {
    type: 'number',
    short: 'n',
    aliases: ['tail'],
    whole: true,
    max: 1_000_000,
    value: 'N',
    summary: 'start with the last N entries that match (default 10; all with --since, --patterns or -)',
  },
  follow: { type: 'boolean', short: 'f', summary: 'go on with new entries as they come' },
  level: { type: 'string', short: 'l', value: 'LEVEL', summary: 'only this level and worse: a name, or 1 to 9' },
  since: { type: 'string', value: 'TIME', summary: 'only entries since then: 10m, 03:05 or an ISO time' },
  ...atFlag,
  host: { ...regex, short: 'H', aliases: ['Host'], summary: 'only hosts that match' },
  pool: { ...regex, short: 'p', summary: 'only pools that match' },
  service: { ...regex, short: 's', aliases: ['class'], summary: 'only services that match' },
  message: { ...regex, short: 'm', aliases: ['include'], summary: 'only messages that match' },
  field: { ...regex, value: 'KEY=REGEX', summary: 'only entries with such a field' },
  exclude: { ...regex, short: 'e', summary: 'leave out messages that match' },
  excludeHost: { ...regex, summary: 'leave out hosts that match' },
  excludePool: { ...regex, summary: 'leave out pools that match' },
  excludeService: { ...regex, summary: 'leave out services that match' },
  patterns: { type: 'boolean', summary: 'fold the entries into templates, and count each' },
  verbose: { type: 'boolean', short: 'v', summary: 'also show the date, host, pool and pid; in JSON, patternId' },
  json: { type: 'boolean', summary: 'print JSON, one entry a line' },
  ...commonFlags,
} as const satisfies Flags;
