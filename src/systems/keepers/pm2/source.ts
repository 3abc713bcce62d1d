import { UsageError } from '../../../errors.ts';
import type { Connection, OpenSource } from '../../../model/source.ts';
import { checkParams } from '../../../transports/address.ts';
import { ExitHistory } from '../../kit/exit-history.ts';
import { givenStopSignal, keeperParams, readKeeperOptions } from '../../kit/keeper-options.ts';
import { SlotControls } from '../../kit/slots/controls.ts';
import { findLeaving } from '../../kit/slots/leaving.ts';
import { SentSignals } from '../../kit/slots/sent-signals.ts';
import { Wrappings } from '../../kit/slots/wrappings.ts';
import { StreamCounts } from '../../kit/stream-counts.ts';
import { keepUnchanged } from '../../kit/unchanged.ts';
import { Daemon } from './daemon.ts';
import { EventReader } from './events.ts';
import { ExitReader } from './exits.ts';
import { keeperOf } from './keeper.ts';
import { Link } from './link.ts';
import { Pm2Logs } from './logs.ts';
import { observe } from './observation.ts';

export const open: OpenSource = (address, options) => {
  checkParams(address, ['stopsignal', ...keeperParams]);
  if (address.endpoints.length > 0) {
    throw new UsageError(
      `${address.label}: name pm2's home folder, as in pm2:///home/deploy/.pm2; for another machine add ?ssh=HOST`,
    );
  }
  const { machine } = options;
  const { matchers, queuesOf } = readKeeperOptions(address, options);
  const stopSignal = givenStopSignal(address);
  const sentSignals = new SentSignals('pm2');
  const slotControls = new SlotControls();
  const exits = new ExitHistory();
  const logs = new Pm2Logs(matchers);
  /** When an earlier connection last heard of exits. */
  let heardUntil = 0;

  async function connect(abort: AbortSignal): Promise<Connection> {
    const named = address.path.replace(/\/(?:rpc\.sock)?$/, '');
    const link = new Link(machine, named || machine.variable('PM2_HOME') || `${machine.home}/.pm2`);
    const daemon = new Daemon(link, machine, stopSignal);
    const keeper = keeperOf(daemon, sentSignals);
    const controls = slotControls.for(keeper);
    const counts = new StreamCounts(matchers);
    const wrappings = new Wrappings();
    const toOurClock = (time: number): number => machine.clock.toLocal(time);
    const events = new EventReader(
      daemon,
      counts,
      new ExitReader(keeper, { exits, counts, wrappings, toOurClock }),
      logs,
    );
    const observeOnChange = keepUnchanged(
      (_: Daemon, _slots: unknown, _exits: number, leaving: Parameters<typeof observe>[2]['leaving'] | null) => [
        observe(daemon, keeper, { host: daemon.host, leaving: leaving ?? new Map(), counts, exits, queuesOf }),
      ],
    );

    const listeningSince = machine.clock.now();
    try {
      await link.open(abort);
      await link.listen(abort, (name, body) => events.take(name, body));
    } catch (error) {
      link.close();
      throw error;
    }

    let isFirst = true;
    async function refresh(): Promise<void> {
      const sendLines = await logs.read(daemon);
      const afterListing = events.beforeListing();
      try {
        if (isFirst) await daemon.greet();
        await daemon.refresh();
        if (isFirst) await events.readPast(heardUntil, listeningSince);
        afterListing();
        [isFirst, heardUntil] = [false, machine.clock.now()];
      } finally {
        sendLines();
      }
    }

    return {
      get pollMs() {
        return logs.isFollowing(daemon) && !options.once ? 500 : 1000;
      },
      get bytesReceived() {
        return link.bytesReceived;
      },
      async poll() {
        counts.beginPoll();
        await refresh();
        slotControls.use(keeper);
        if (!options.once || options.acting) await wrappings.update(keeper);
        const leaving = await findLeaving(keeper);
        const isSteady = leaving.size === 0 && !daemon.slots.some((slot) => counts.isCounted(slot));
        return observeOnChange(daemon, daemon.slots, exits.revision, isSteady ? null : leaving);
      },
      controls: () => controls,
      ping: refresh,
      readLogs: (request) => logs.open(daemon, request),
      logsNeverRepeat: true,
      close: () => link.close(),
    };
  }

  return { name: address.label, kind: 'pm2', looksFor: 'pm2 apps', connect };
};
