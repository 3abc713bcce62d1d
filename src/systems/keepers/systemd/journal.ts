import { createInterface } from 'node:readline';
import { SourceError } from '../../../errors.ts';
import { asPid } from '../../../process/pid.ts';
import { asAmount, asName, type Fields, parseFields } from '../../../text/wire.ts';
import { firstLine, type Manager } from './manager.ts';

export type JournalEntry = {
  /** `output` is a worker's, `event` is what systemd says of a unit, and `dropped` says that output was not stored. */
  readonly kind: 'output' | 'event' | 'dropped';
  readonly cursor: string;
  /** On its machine's clock. */
  readonly time: number;
  readonly unit: string;
  readonly invocation: string | null;
  readonly pid: number | null;
  /** Not cleaned. */
  readonly message: string;
  readonly fields: Fields;
};

/** The output of some units, and the events of some or of all. */
export type Wanted = { readonly output?: readonly string[]; readonly events?: readonly string[] | 'all' };

const droppedId = 'a596d6fe7bfa4994828e72309e95d61e';
const fieldNames = {
  system: { writer: '_SYSTEMD_UNIT', about: 'UNIT', invocation: 'INVOCATION_ID' },
  user: { writer: '_SYSTEMD_USER_UNIT', about: 'USER_UNIT', invocation: 'USER_INVOCATION_ID' },
} as const;
const commonFields =
  'MESSAGE,MESSAGE_ID,PRIORITY,_PID,_SYSTEMD_INVOCATION_ID,OBJECT_SYSTEMD_UNIT,COMMAND,EXIT_CODE,EXIT_STATUS,UNIT_RESULT,JOB_TYPE';

export const noPermission = 'this user may not read the journal; add it to the group systemd-journal';

/** Only fields that the journal sets itself say who wrote an entry, so a worker cannot pass for systemd. */
function commandFor({ scope, machine }: Manager, { output = [], events = [] }: Wanted, options: string[]): string[] {
  const { writer, about, invocation } = fieldNames[scope];
  const owner = scope === 'user' ? [`_UID=${machine.uid}`] : [];
  const manager = scope === 'user' ? [...owner, `${writer}=init.scope`] : ['_PID=1'];
  const groups = [
    output.length > 0 && [...owner, ...output.map((unit) => `${writer}=${unit}`)],
    output.length > 0 && ['_TRANSPORT=driver', `MESSAGE_ID=${droppedId}`],
    events.length > 0 && [...manager, ...(events === 'all' ? [] : events.map((unit) => `${about}=${unit}`))],
  ];
  const fields = `--output-fields=${commonFields},${writer},${about},${invocation}`;
  const matches = groups.flatMap((group) => (group ? ['+', ...group] : [])).slice(1);
  return ['journalctl', '--no-pager', '--all', '--output=json', fields, ...options, ...matches];
}

/** Text with control characters, or that is no UTF-8, comes as a list of bytes. */
function textOf(value: unknown): string {
  if (!Array.isArray(value)) return typeof value === 'string' ? value : '';
  if (value.every((byte) => typeof byte === 'number')) return Buffer.from(value).toString();
  return typeof value[0] === 'string' ? value[0] : '';
}

export function parseEntry(line: string, scope: Manager['scope']): JournalEntry | null {
  const fields = parseFields(line);
  const [cursor, micros] = [fields?.__CURSOR, asAmount(fields?.__REALTIME_TIMESTAMP)];
  if (!fields || typeof cursor !== 'string' || micros === null) return null;
  const { writer, about, invocation } = fieldNames[scope];
  const pid = asPid(Number(asName(fields._PID)));
  const isEvent = scope === 'user' ? fields[writer] === 'init.scope' : pid === 1;
  const kind = isEvent ? 'event' : fields.MESSAGE_ID === droppedId ? 'dropped' : 'output';
  return {
    kind,
    cursor,
    time: micros / 1000,
    unit: asName(fields[{ event: about, dropped: 'OBJECT_SYSTEMD_UNIT', output: writer }[kind]]) ?? '',
    invocation: asName(fields[isEvent ? invocation : '_SYSTEMD_INVOCATION_ID']),
    pid,
    message: textOf(fields.MESSAGE),
    fields,
  };
}

/** The journal limits all of a user's units as one. */
export function wasDroppedFrom({ unit }: JournalEntry, { scope, machine }: Manager, name: string): boolean {
  return unit === (scope === 'user' ? `user@${machine.uid}.service` : name);
}

function since(time: number): string {
  return `--since=@${Math.floor(time / 1000)}`;
}

/** `access` is `own` for a user who sees only what processes of that user have written. */
export type Stored = { readonly entries: readonly JournalEntry[]; readonly access: 'all' | 'own' | 'none' };

/** The last `limit` entries, oldest first. */
export async function readJournal(
  manager: Manager,
  wanted: Wanted,
  limit: number,
  signal: AbortSignal,
): Promise<Stored> {
  const mayBeBarred = manager.scope === 'system' && manager.machine.uid !== 0;
  const [{ code, stdout, stderr }, ofSystem] = await Promise.all([
    manager.run(commandFor(manager, wanted, [`--lines=${limit}`]), signal),
    // With JSON output, it does not say that it has left out the files that it may not read.
    mayBeBarred ? manager.run(['journalctl', '--system', '--quiet', '--lines=0'], signal) : null,
  ]);
  if (/insufficient permissions|No journal files/.test(stderr)) return { entries: [], access: 'none' };
  if (code !== 0) throw new SourceError(`journalctl: ${firstLine(stderr)}`);
  const entries = stdout.split('\n').flatMap((line) => (line && parseEntry(line, manager.scope)) || []);
  return { entries, access: ofSystem && ofSystem.code !== 0 ? 'own' : 'all' };
}

/** Hands on each entry once, in one stream. It keeps its place over changes of units, and over connections. */
export class JournalFollower {
  #failure: Error | null = null;
  #stream: { readonly end: AbortController; readonly signal: AbortSignal } | null = null;
  #units: ReadonlySet<string> | null = null;

  /** It begins after `last`. Without a cursor, that is a time on the machine's clock. */
  constructor(
    private last: { readonly cursor?: string; readonly time: number },
    private readonly take: (entry: JournalEntry) => void,
  ) {}

  /**
   * Call it in each poll: it throws if the stream has broken. `signal` is the connection's. The output of a unit that
   * was not wanted before is read from `addedSince` on.
   */
  follow(manager: Manager, wanted: Wanted, addedSince: number, signal: AbortSignal): void {
    const [before, isOpen] = [this.#units, this.#stream?.signal === signal];
    if (isOpen && this.#failure) throw this.#failure;
    const added = new Set(wanted.output?.filter((unit) => before && !before.has(unit)));
    if (isOpen && added.size === 0) return;
    this.#stream?.end.abort();
    const end = new AbortController();
    const ends = AbortSignal.any([end.signal, signal]);
    [this.#stream, this.#units, this.#failure] = [{ end, signal }, new Set(wanted.output), null];
    const { cursor, time } = this.last;
    const goesBack = added.size > 0 && addedSince <= time;
    // --after-cursor would lose an entry where the cursor's own does not match.
    const from = cursor && !goesBack ? `--cursor=${cursor}` : since(goesBack ? addedSince : time);
    const { stdout, ended } = manager.machine.stream(commandFor(manager, wanted, ['--follow', '--no-tail', from]), {
      signal: ends,
    });
    let isNew = false;
    createInterface({ input: stdout }).on('line', (line) => {
      const entry = ends.aborted ? null : parseEntry(line, manager.scope);
      if (!entry) return;
      // Entries may share a time, and a clock may be set back.
      isNew ||= entry.time > time || (cursor !== undefined && !goesBack && entry.cursor !== cursor);
      if (isNew) this.last = entry;
      if (isNew || (entry.kind === 'output' && added.has(entry.unit))) this.take(entry);
      isNew ||= entry.cursor === cursor;
    });
    void ended.then(({ stderr }) => {
      if (!ends.aborted) this.#failure = new SourceError(`journalctl: ${firstLine(stderr) || 'it has ended'}`);
    });
  }
}
