import { UsageError } from '../../../errors.ts';
import type { Connection, OpenSource } from '../../../model/source.ts';
import { checkParams } from '../../../transports/address.ts';
import { ExitHistory } from '../../kit/exit-history.ts';
import { givenStopSignal, keeperParams, param, readKeeperOptions } from '../../kit/keeper-options.ts';
import { SlotControls } from '../../kit/slots/controls.ts';
import { findLeaving, type Leaving } from '../../kit/slots/leaving.ts';
import type { Run } from '../../kit/slots/run.ts';
import { SentSignals } from '../../kit/slots/sent-signals.ts';
import { Wrappings } from '../../kit/slots/wrappings.ts';
import { StreamCounts } from '../../kit/stream-counts.ts';
import { keepUnchanged } from '../../kit/unchanged.ts';
import { EventReader } from './events.ts';
import { ExitReader } from './exits.ts';
import { keeperOf } from './keeper.ts';
import { Listing } from './listing.ts';
import { JournalLogs } from './logs.ts';
import { Manager } from './manager.ts';
import { observe } from './observation.ts';
import { Selection } from './selection.ts';

/** A restart that was interrupted may have left an instance down, which systemd then forgets. */
const interruptedWithinMs = 600_000;

export const open: OpenSource = (address, options) => {
  checkParams(address, ['unit', 'scope', 'stopsignal', ...keeperParams]);
  if (address.endpoints.length > 0 || address.username !== null || address.path.length > 1)
    throw new UsageError(`${address.label}: write systemd://?unit=NAME; for another machine add &ssh=HOST`);
  const scope = param(address, 'scope') ?? 'system';
  if (scope !== 'system' && scope !== 'user') throw new UsageError(`${address.label}: scope= takes system or user`);
  const { machine } = options;
  const { matchers, queuesOf } = readKeeperOptions(address, options);
  const manager = new Manager(machine, scope, givenStopSignal(address));
  const selection = new Selection(address);
  const sentSignals = new SentSignals('systemd');
  const slotControls = new SlotControls();
  const exits = new ExitHistory();
  const runs = new Map<string, Run>();
  const logs = new JournalLogs(matchers);
  const isWatching = !options.once || options.acting === true;

  async function connect(): Promise<Connection> {
    const closed = new AbortController();
    const listing = new Listing(manager, selection, runs, closed.signal);
    const keeper = keeperOf(listing, sentSignals);
    const controls = slotControls.for(keeper);
    const [counts, wrappings] = [new StreamCounts(matchers), new Wrappings()];
    const exitReader = new ExitReader(listing, keeper, { exits, counts, wrappings });
    const events = new EventReader(listing, counts, exitReader, isWatching);
    const observeOnChange = keepUnchanged(
      (_: Listing, _units: unknown, _exits: number, leaving: ReadonlyMap<string, Leaving> | null) => [
        observe(listing, events, keeper, {
          host: machine.host,
          leaving: leaving ?? new Map(),
          counts,
          exits,
          queuesOf,
        }),
      ],
    );
    for (const { address: name, at, isForGood } of sentSignals.of(keeper.id))
      if (!isForGood && Date.now() - at < interruptedWithinMs) selection.remember(name);

    return {
      get bytesReceived() {
        return machine.shell?.bytesReceived();
      },
      async poll() {
        counts.beginPoll();
        await events.refresh();
        logs.follow(listing);
        slotControls.use(keeper);
        if (isWatching) await wrappings.update(keeper);
        const leaving = await findLeaving(keeper);
        // The journal may not tell of the moment that it leaves.
        if (leaving.size > 0) listing.distrust();
        const isSteady = leaving.size === 0 && !listing.units.some((unit) => counts.isCounted(unit));
        return observeOnChange(listing, listing.units, exits.revision, isSteady ? null : leaving);
      },
      controls: () => controls,
      async ping() {
        await listing.refresh(2000);
        logs.follow(listing);
      },
      readLogs: (request) => logs.open(listing, request),
      logsNeverRepeat: true,
      close: () => closed.abort(),
    };
  }

  const named = [...selection.typed.map((name) => `unit=${name}`), ...(scope === 'user' ? ['scope=user'] : [])];
  const name = `systemd://${named.length > 0 ? '?' : ''}${named.join('&')}`;
  return { name, kind: 'systemd', looksFor: 'systemd services', connect };
};
