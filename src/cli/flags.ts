import type { Flag, Flags } from './command.ts';

/** The flag's spelling on the command line: `dryRun` is "--dry-run". */
export function flagName(key: string): string {
  return `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

/** Every spelling, the short one first. */
export function spellings(key: string, { short, aliases = [] }: Flag): string[] {
  return [...(short ? [`-${short}`] : []), flagName(key), ...aliases.map((alias) => `--${alias}`)];
}

export const scopeFlags = {
  host: { type: 'string', short: 'H', aliases: ['Host'], value: 'HOST', summary: 'only workers on this host' },
  pool: { type: 'string', short: 'p', value: 'POOL', summary: 'only workers of this pool' },
  service: { type: 'string', short: 'c', aliases: ['class'], value: 'NAME', summary: 'only this service' },
} as const satisfies Flags;

export const targetFlags = {
  ...scopeFlags,
  pid: { type: 'number', whole: true, min: 1, value: 'PID', summary: 'only this worker' },
  all: { type: 'boolean', short: 'a', summary: 'every worker; needed when no filter is given' },
} as const satisfies Flags;

export const reportFlags = {
  json: { type: 'boolean', summary: 'print JSON' },
  window: {
    type: 'number',
    max: 3600,
    value: 'SECONDS',
    summary: 'how long to sample counters, where rates need it (default 2)',
  },
} as const satisfies Flags;

export const atFlag = {
  at: {
    type: 'string',
    value: 'TIME',
    summary: 'read the recording at this time: 10m, 03:05 or an ISO time (default: its end)',
  },
} as const satisfies Flags;

export const writeFlags = {
  dryRun: { type: 'boolean', summary: 'show the preview and change nothing' },
  yes: { type: 'boolean', short: 'y', summary: 'do not ask; needed when there is no terminal' },
  confirm: {
    type: 'string',
    value: 'NAME',
    summary: "on a protected context, the target's name, in place of typing it",
  },
  json: { type: 'boolean', summary: 'print JSON, one event a line' },
} as const satisfies Flags;

/** For the commands that stop workers. */
export const stopFlags = {
  assumeDrains: { type: 'boolean', summary: 'take it that the workers finish their jobs on the stop signal' },
  allowDowntime: {
    type: 'boolean',
    summary: 'go ahead even if a service is left with no worker, or work in flight is lost',
  },
} as const satisfies Flags;
