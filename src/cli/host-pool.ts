import { explainSettings } from '../config/resolve.ts';
import type { Settings } from '../config/settings.ts';
import { exitCodes, UsageError } from '../errors.ts';
import type { Source } from '../model/source.ts';
import { openBroker } from '../publish/broker.ts';
import { Publisher } from '../publish/publisher.ts';
import { Pool } from '../runner/pool.ts';
import type { PoolSpec } from '../runner/spec.ts';
import { Session } from '../session.ts';
import { localSource } from '../systems/keepers/pool/local.ts';
import { plural } from '../text/format.ts';
import type { Tour } from '../ui/view.ts';
import type { CommonFlags } from './command.ts';
import { notify } from './output.ts';
import { passThrough } from './pass-through.ts';
import { printSession } from './print-fleet.ts';

export type HostOptions = {
  readonly flags: CommonFlags & { readonly ascii?: boolean };
  readonly to: string | undefined;
  readonly maxLogMb?: number;
  /** `output` passes on what the workers print until a signal comes; `once` prints the figures and ends. */
  readonly view: 'dashboard' | 'output' | 'once';
  /** Shown beside the pool. */
  readonly moreSources?: readonly Source[];
  readonly tour?: Tour;
};

/** npm and sudo pass on a Ctrl-C that we got from the terminal too. */
const sameKeyMs = 500;
const patienceMs = 2000;

export function hasTerminal(): boolean {
  return Boolean(process.stdout.isTTY && process.stdin.isTTY);
}

/** Loads what the view needs before any worker starts, as they would compete with that. */
async function prepareView(
  pool: Pool,
  name: string,
  settings: Settings,
  options: HostOptions,
): Promise<() => Promise<number>> {
  const open = (): Session =>
    new Session({ ...settings, sources: [] }, [localSource(name, pool), ...(options.moreSources ?? [])]);
  if (options.view === 'dashboard') {
    const { showDashboard } = await import('../ui/dashboard.ts');
    return () => showDashboard(open(), { ascii: options.flags.ascii, tour: options.tour });
  }
  return () => {
    const session = open();
    return printSession(session, { window: 3.5 }).finally(() => session.close());
  };
}

/** Runs a pool in this process until the user or a signal ends it, drains it, and gives the exit code. */
export async function hostPool(spec: PoolSpec, options: HostOptions): Promise<number> {
  const { flags, to, view } = options;
  if (flags.ssh?.length || /[?&]ssh=/.test(to ?? ''))
    throw new UsageError('a pool runs on this machine and reaches its broker directly, so it takes no SSH destination');
  if (flags.dotenv !== undefined)
    throw new UsageError(
      "--dotenv names sources to watch; a pool takes --to URL, and its workers get hivetop's environment",
    );
  // Naming a source keeps the default context, which is about other servers, out of it.
  const { settings } = await explainSettings([to ?? 'pool://local'], flags);
  const broker = to === undefined ? null : await openBroker(to, { tls: settings.tls, maxLogMb: options.maxLogMb });
  const pool = new Pool(spec, { readOnly: flags.readOnly, secrets: broker?.secrets ?? [] });
  // The command line would show the password to every worker, and to ps.
  if (broker?.secrets.length) process.title = `hivetop pool ${spec.name}`;
  const show = view === 'output' ? null : await prepareView(pool, spec.name, settings, options);
  if (!show) pool.console = passThrough();

  // Node undoes the ignoring of HUP that nohup sets up, so this goes by what else nohup does.
  const isDetached = !process.stdout.isTTY && !process.stderr.isTTY;
  let stoppedAt: number | null = null;
  let interrupted = false;
  const signalled = new Promise<void>((resolve) => {
    for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGQUIT']) {
      process.on(signal, () => {
        if (signal === 'SIGHUP' && isDetached)
          return pool.warn('HUP is ignored without a terminal; TERM stops the pool');
        if (signal === 'SIGINT' && stoppedAt !== null && performance.now() - stoppedAt > sameKeyMs) pool.kill();
        interrupted ||= signal === 'SIGINT';
        stoppedAt ??= performance.now();
        void pool.drain();
        resolve();
      });
    }
  });

  pool.start();
  const publisher = broker && new Publisher(pool, broker, (text) => pool.warn(text));
  let exitCode: number = exitCodes.done;
  try {
    if (show) exitCode = await show();
    else await signalled;
  } finally {
    stoppedAt ??= performance.now();
    const reminder = setTimeout(() => {
      pool.console ??= passThrough();
      const left = pool.status().services.flatMap(({ workers }) => workers);
      notify(`waiting for ${plural(left.length, 'worker')} to leave (${left[0]?.reason}); Ctrl-C kills what is left`);
    }, patienceMs);
    await pool.drain();
    clearTimeout(reminder);
    await publisher?.close();
  }
  if (interrupted) exitCode = exitCodes.interrupted;
  // Output that nobody reads would keep us here for ever.
  if (!show) setTimeout(() => process.exit(exitCode), patienceMs).unref();
  return exitCode;
}
