import { UsageError } from '../errors.ts';
import { serveMetrics } from '../monitoring/metrics-server.ts';
import { asChatText, Webhook } from '../monitoring/webhook.ts';
import type { Session } from '../session.ts';
import type { FlagValues } from './command.ts';
import { alertJson, onAlert } from './follow-findings.ts';
import { type monitorFlags, webhookUrl } from './monitor-flags.ts';
import { notify } from './output.ts';

/** Starts what --metrics and --notify ask for. Gives the way to stop. */
export async function startMonitoring(
  session: Session,
  flags: FlagValues<typeof monitorFlags>,
): Promise<() => Promise<void>> {
  const { metrics, workerMetrics } = flags;
  if (workerMetrics && metrics === undefined) throw new UsageError('--worker-metrics needs --metrics');
  const url = webhookUrl(flags);
  const webhook = url === undefined ? undefined : new Webhook(url, notify);
  const server = metrics === undefined ? undefined : await serveMetrics(session, metrics, workerMetrics);
  if (server) notify(`serving metrics at ${server.url}`);
  const { context } = session.settings;
  const stopAlerts =
    webhook &&
    onAlert(session, (alert) => {
      const text = asChatText(`hivetop${context ? ` (${context})` : ''}: ${alert.text}`);
      webhook.post({ ...alertJson(alert), context, text });
    });
  return async () => {
    stopAlerts?.();
    server?.close();
    await webhook?.close();
  };
}
