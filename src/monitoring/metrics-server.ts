import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Counter, Gauge, Registry } from 'prom-client';
import { getOrAdd } from '../collections.ts';
import { describeError, UsageError } from '../errors.ts';
import type { Snapshot } from '../fleet/snapshot.ts';
import type { Session } from '../session.ts';
import { type Labels, type Put, putSeries } from './series.ts';

const silenceMs = 60_000;

export type MetricsServer = { readonly url: string; close(): void };

/** "9464", ":9464", "host:9464" or "[::1]:9464". */
export function parseListenAddress(text: string): { host: string; port: number } {
  const [, bracketed, name, port] = /^(?:(?:\[(.+)\]|([^:/\s]*)):)?(\d{1,5})$/.exec(text.trim()) ?? [];
  if (port === undefined || Number(port) > 65_535)
    throw new UsageError(`--metrics needs PORT or HOST:PORT, not "${text}"`);
  return { host: bracketed ?? (name || '127.0.0.1'), port: Number(port) };
}

type Family = { readonly help: string; readonly samples: Map<string, [Labels, number]> };

/** A registry of its own for each scrape, so that a series ends when its row does. */
function collect(session: Session, byWorker: boolean): Registry {
  const families = new Map<string, Family>();
  const put: Put = (name, help, labels, value) => {
    if (typeof value !== 'number') return;
    const { samples } = getOrAdd(families, name, (): Family => ({ help, samples: new Map() }));
    samples.set(JSON.stringify(labels), [labels, value]);
  };
  const { fleet, settings } = session;
  putSeries(put, fleet.snapshot, fleet.readings(), { thresholds: settings.thresholds, byWorker });
  const registry = new Registry();
  for (const [name, { help, samples }] of families) {
    const labelNames = [...new Set([...samples.values()].flatMap(([labels]) => Object.keys(labels)))];
    const options = { name: `hivetop_${name}`, help, labelNames, registers: [registry] };
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    for (const [labels, value] of samples.values()) metric.inc(labels, value);
  }
  return registry;
}

type Page = { readonly snapshot: Snapshot; readonly body: Promise<Buffer>; restsUntil: number };

/**
 * A large fleet's page takes seconds, in which nothing is polled or recorded. So scrapes share one, and the next is not
 * made until as long again has passed.
 */
function sharePages(session: Session, byWorker: boolean): () => Promise<Buffer> {
  let last: Page | undefined;
  const render = async (): Promise<Buffer> => Buffer.from(await collect(session, byWorker).metrics());
  return () => {
    const [{ snapshot }, began] = [session.fleet, performance.now()];
    if (last && (last.snapshot === snapshot || began < last.restsUntil)) return last.body;
    const body = render().finally(() => {
      page.restsUntil = 2 * performance.now() - began;
    });
    const page: Page = { snapshot, body, restsUntil: Number.POSITIVE_INFINITY };
    last = page;
    return body;
  };
}

/** Serves the session's latest snapshot at /metrics. */
export async function serveMetrics(session: Session, address: string, byWorker: boolean): Promise<MetricsServer> {
  const page = sharePages(session, byWorker);
  const server = createServer(async (request, response) => {
    if (request.url?.split('?', 1)[0] !== '/metrics') return void response.writeHead(404).end('See /metrics\n');
    try {
      const body = await page();
      response.writeHead(200, { 'Content-Type': Registry.PROMETHEUS_CONTENT_TYPE }).end(body);
    } catch (error) {
      // A failed scrape must not end the recording beside it.
      response.writeHead(500).end(`${describeError(error)}\n`);
    }
  });
  // A scraper that stops reading would hold its page for ever.
  server.setTimeout(silenceMs);
  await once(server.listen(parseListenAddress(address)), 'listening').catch((error: unknown) => {
    throw new UsageError(`cannot serve metrics on ${address}: ${describeError(error)}`);
  });
  const { address: host, family, port } = server.address() as AddressInfo;
  return {
    url: `http://${family === 'IPv6' ? `[${host}]` : host}:${port}/metrics`,
    close: () => server.close().closeAllConnections(),
  };
}
