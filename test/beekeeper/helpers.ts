import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { hivetop } from '../support/cli.ts';
import { eventually, onCleanup } from '../support/processes.ts';

export const cart = 'Shop::Cart::Worker';
export const mail = 'Shop::Mail::Worker';

/** What the dashboard is drawn from. */
export async function watch(...sources) {
  const session = await Session.open({ ...defaultSettings, sources });
  onCleanup(() => session.close());
  const service = (name) => session.fleet.snapshot.services.find((row) => row.name === name);
  return {
    session,
    service,
    findings: () => session.fleet.snapshot.findings.map((finding) => finding.text).join('\n'),
  };
}

/** `top --json` with no source named, so through the config files. */
export async function top(app, ...args) {
  const { code, stdout, stderr } = await hivetop(['top', '--json', ...args], { env: app.env });
  if (code !== 0) throw new Error(stderr);
  const fleet = JSON.parse(stdout);
  return { ...fleet, stderr, service: (name) => fleet.services.find((row) => row.name === name) };
}

/** Waits until every worker of the class has reported calls to the supervisor. */
export function untilBusy(app, workerClass) {
  return eventually(async () => (await app.table()).every((row) => row.class !== workerClass || row.cps > 0));
}

/** The fewest workers of a class that were in service at once, by the workers' own reports and exits. */
export async function countServing(app, workerClass) {
  const serving = new Set(await app.pids(workerClass));
  const count = { fewest: serving.size };
  app.client.on('message', (topic, payload) => {
    if (topic !== 'req/backend/_bkpr/supervisor') return;
    const { method, params } = JSON.parse(payload);
    if (params?.class !== workerClass) return;
    if (method.endsWith('worker_exit')) serving.delete(Number(params.pid));
    else if (params.cps) serving.add(Number(params.pid));
    count.fewest = Math.min(count.fewest, serving.size);
  });
  await app.client.subscribeAsync('req/backend/_bkpr/supervisor');
  return count;
}

export const survivors = (before, after) => before.filter((pid) => after.includes(pid));
