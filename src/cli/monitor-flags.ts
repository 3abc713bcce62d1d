import type { Flags } from './command.ts';

export const monitorFlags = {
  metrics: {
    type: 'string',
    value: 'HOST:PORT',
    summary: 'serve Prometheus metrics; on loopback if only a port is given',
  },
  workerMetrics: { type: 'boolean', summary: 'with --metrics, add series for each worker' },
  notify: {
    type: 'string',
    value: 'URL',
    summary: 'post each finding to this webhook when raised and when cleared (or set HIVETOP_NOTIFY)',
  },
} as const satisfies Flags;

/** The environment keeps the URL out of the process list. */
export function webhookUrl({ notify }: { readonly notify?: string }): string | undefined {
  return (notify ?? (process.env.HIVETOP_NOTIFY || undefined))?.trim();
}
