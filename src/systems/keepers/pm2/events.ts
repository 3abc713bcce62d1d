import { getOrAdd } from '../../../collections.ts';
import { FileFollower } from '../../../process/output/follower.ts';
import { LineSplitter } from '../../../process/output/lines.ts';
import { LogClock, readStamp } from '../../../process/output/stamps.ts';
import { asAmount, asFields, asName, parseFields } from '../../../text/wire.ts';
import { writerOf } from '../../kit/slots/observe.ts';
import type { StreamCounts } from '../../kit/stream-counts.ts';
import type { Daemon } from './daemon.ts';
import type { ExitReader } from './exits.ts';
import type { Pm2Logs } from './logs.ts';
import { asPrinted, type Channel, type LogFile, logFilesOf, pathOf } from './output.ts';

/** Of each log file, looked through at the start for a job in hand, and for a sign that the patterns fit. */
const pastOutput = { perFile: 16_384, total: 2 ** 20 } as const;
const pastLogBytes = 2 ** 18;

type Event = { readonly address: string; readonly time: number; readonly data: string };

function parseEvent(body: Buffer): Event | null {
  const { process, at, data } = parseFields(body.toString()) ?? {};
  const address = asName(asFields(process)?.pm_id)?.replace(/^_old_/, '');
  return address && typeof data === 'string' ? { address, time: asAmount(at) ?? 0, data } : null;
}

/** Hands what pm2 tells as it happens to the job counts, the exits and the logs. */
export class EventReader {
  readonly #splitters = new Map<string, LineSplitter>();
  /** Events wait here while they may be of a slot that has not been listed. */
  #held: [name: string, body: Buffer][] | null = [];

  constructor(
    private readonly daemon: Daemon,
    private readonly counts: StreamCounts,
    private readonly exits: ExitReader,
    private readonly logs: Pm2Logs,
  ) {}

  take(name: string, body: Buffer): void {
    if (name === 'process:event' || name === 'log:PM2') this.daemon.events.emit('change');
    if (name === 'process:event' && body.includes('"event":"start"')) this.#held ??= [];
    if (!/^log:(?:out|err|PM2)$/.test(name)) return;
    if (this.#held) this.#held.push([name, body]);
    else this.#read(name, body);
  }

  /** Call it before the slots are refreshed, and what it gives afterwards. */
  beforeListing(): () => void {
    const held = this.#held;
    return () => {
      this.exits.noteRuns();
      if (held === null) return;
      this.#held = null;
      for (const [name, body] of held) this.#read(name, body);
    };
  }

  /** Reads the end of pm2's own log, and of the workers'. Exits up to `knownUntil`, on our clock, are left out. */
  async readPast(knownUntil: number, listeningSince: number): Promise<void> {
    const { daemon, counts } = this;
    const { machine } = daemon;
    const counted = daemon.slots.filter((slot) => slot.pid !== null && counts.isCounted(slot));
    const files = daemon.isSeen ? logFilesOf(counted) : [];
    const ownLog = new FileFollower({ perFile: pastLogBytes, total: pastLogBytes }, machine);
    const output = new FileFollower<LogFile>(pastOutput, machine);
    const [[logged], batches] = await Promise.all([
      ownLog.read(daemon.isSeen ? [{ path: `${daemon.link.home}/pm2.log` }] : []).finally(() => ownLog.close()),
      output.read(files).finally(() => output.close()),
    ]);
    const lines = logged?.lines.filter((line) => /exited with|Stopping app|max-memory/.test(line)) ?? [];
    const stamps = [...lines, logged?.lines.findLast((line) => readStamp(line)) ?? ''].map((line) => ({
      stamp: readStamp(line),
    }));
    const times = new LogClock(logged?.writtenAt ?? Date.now()).timesOf(stamps);
    const from = Math.max(knownUntil, daemon.startedAt - 1000);
    const past = lines.map((text, at) => ({ text, time: times[at] as number }));
    const isLive = (text: string): boolean =>
      this.#held?.some(([name, body]) => name === 'log:PM2' && text.endsWith(parseEvent(body)?.data.trim() ?? '\n')) ??
      false;
    this.exits.readPast(
      past.filter(({ text, time }) => time >= from && !(time > listeningSince - 1000 && isLive(text))),
    );

    // What was printed until now is in the files.
    this.#held = this.#held?.filter(([name]) => name === 'log:PM2') ?? null;
    for (const { file, lines: printed } of batches.toSorted((a, b) => a.file.channel.localeCompare(b.file.channel))) {
      const [slot] = file.slots;
      counts.addPast(
        writerOf(slot),
        asPrinted(slot, printed).map(({ text }) => text),
      );
    }
    const shared = new Set(files.flatMap(({ path, slots }) => (slots.length > 1 ? path : [])));
    for (const slot of counted) {
      const path = daemon.isSeen ? pathOf(slot, 'out') : null;
      if (path === null || shared.has(path)) counts.markUnseenStart(writerOf(slot));
    }
  }

  #read(name: string, body: Buffer): void {
    if (name !== 'log:PM2') this.#readOutput(name === 'log:out' ? 'out' : 'err', body);
    const event = name === 'log:PM2' && parseEvent(body);
    if (event) this.exits.readLive(event.data, event.time);
  }

  #readOutput(channel: Channel, body: Buffer): void {
    const { daemon, counts, logs } = this;
    const isFollowing = logs.isFollowing(daemon);
    const mayBeOutOfMemory = channel === 'err' && body.includes('emory');
    if (!isFollowing && !mayBeOutOfMemory && !counts.isCounting) return;
    const event = parseEvent(body);
    const slot = event && daemon.slotAt(event.address);
    if (!slot) return;
    if (mayBeOutOfMemory) this.exits.readError(slot.address, event.data);
    const lines = getOrAdd(this.#splitters, `${slot.address} ${channel}`, () => new LineSplitter()).push(event.data);
    counts.add(
      writerOf(slot),
      asPrinted(slot, lines).map(({ text }) => text),
    );
    if (isFollowing) logs.tell(daemon, { slot, channel, time: event.time }, lines);
  }
}
