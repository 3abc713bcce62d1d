import { randomBytes } from 'node:crypto';
import { type FileHandle, mkdir, open, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describeError, UsageError } from '../../errors.ts';
import type { JobToRestore, ServerIdentity } from '../../model/job-controls.ts';
import { asPid } from '../../process/pid.ts';
import { readProcess } from '../../process/processes.ts';
import { stateFolder } from '../../state-folder.ts';
import { cleanName } from '../../text/clean.ts';
import { asFields, type Fields, parseFields } from '../../text/wire.ts';
import { operatorName } from '../audit.ts';
import type { Journal } from './batches.ts';

/*
 * One JSON object a line: a header, every job, and then a journal of which jobs were really deleted and restored.
 * Only those that were deleted may come back, since a worker may have taken any other.
 */

const version = 1;
export const keptDays = 14;

/** Where some of a file's jobs came from. */
export type SavedQueue = {
  readonly source: string;
  readonly systemId: string;
  readonly id: string;
  readonly name: string;
  readonly identity?: ServerIdentity;
};

/** `queue` is a place in the header's list. */
export type SavedJob = {
  readonly number: number;
  readonly queue: number;
  readonly id: string;
  readonly name: string;
  readonly saved: unknown;
};

function undoFolder(): string {
  return join(stateFolder(), 'undo');
}

async function clearOldFiles(): Promise<void> {
  for (const name of await readdir(undoFolder())) {
    const path = join(undoFolder(), name);
    // Another hivetop may be clearing them too.
    const changedAt = (await stat(path).catch(() => null))?.mtimeMs ?? Date.now();
    if (name.includes('.jsonl') && Date.now() - changedAt > keptDays * 86_400_000) await rm(path, { force: true });
  }
}

export class UndoFile {
  #handle: FileHandle | undefined;
  #lock: string | undefined;

  constructor(
    readonly id: string,
    readonly path: string,
  ) {}

  /** Only chooses the name, for the preview. */
  static named(): UndoFile {
    const id = randomBytes(6).toString('hex');
    const time = new Date().toISOString().slice(0, 19).replaceAll(':', '');
    return new UndoFile(id, join(undoFolder(), `${time}Z-${id}.jsonl`));
  }

  async create(queues: readonly SavedQueue[]): Promise<void> {
    await this.#guard(async () => {
      await mkdir(undoFolder(), { recursive: true, mode: 0o700 });
      await clearOldFiles();
      this.#handle = await open(this.path, 'ax', 0o600);
    });
    await this.append([{ version, id: this.id, time: new Date().toISOString(), operator: operatorName(), queues }]);
  }

  /** For a restore, which has the file to itself. A line that a kill has torn is ended first. */
  async reopen(): Promise<void> {
    const lock = `${this.path}.lock`;
    const holder = asPid(Number(await readFile(lock, 'utf8').catch(() => '')));
    if (holder !== null && readProcess(holder))
      throw new UsageError(`process ${holder} is restoring from this file, as ${lock} says`);
    await this.#guard(async () => {
      if (holder !== null) await rm(lock, { force: true });
      await writeFile(lock, String(process.pid), { flag: 'wx' });
      this.#lock = lock;
      this.#handle = await open(this.path, 'a');
      await this.#handle.appendFile('\n');
    });
  }

  /** Resolves, with their length, once the lines are on the disk. */
  async append(lines: readonly object[]): Promise<number> {
    const text = lines.map((line) => `${JSON.stringify(line)}\n`).join('');
    await this.#guard(async () => {
      await this.#handle?.appendFile(text);
      await this.#handle?.datasync();
    });
    return text.length;
  }

  journal<Item>(action: 'delete' | 'restore', numberOf: (item: Item) => number): Journal<Item> {
    const append = (line: object): Promise<number> => this.append([line]);
    return {
      begin: (batch) => append({ action, begun: batch.map(numberOf) }),
      end({ done, changed, left }) {
        // A job that a restore finds in its place needs no further restore.
        const [settled, untouched] =
          action === 'restore' ? [[...done, ...changed], left] : [done, [...changed, ...left]];
        return append({ action, done: settled.map(numberOf), untouched: untouched.map(numberOf) });
      },
    };
  }

  async close(): Promise<void> {
    await this.#handle?.close();
    if (this.#lock) await rm(this.#lock, { force: true });
  }

  async #guard(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      throw new UsageError(`cannot write the undo file ${this.path}: ${describeError(error)}`);
    }
  }
}

export type UndoContents = {
  readonly file: UndoFile;
  readonly queues: readonly SavedQueue[];
  /** Those that were deleted, or may have been, and are not known to be back. */
  readonly jobs: readonly (SavedJob & Pick<JobToRestore, 'doubt'>)[];
  readonly restored: number;
};

/** What the journal says of a job. An entry that has `begun` and no outcome was cut short. */
type Standing = 'deleting' | 'deleted' | 'restoring' | 'restored';

function applyEntry(standings: Map<number, Standing[]>, { action, begun, done, untouched }: Fields): void {
  const each = (numbers: unknown, change: (history: Standing[]) => unknown): void => {
    for (const number of Array.isArray(numbers) ? numbers : []) {
      const history = standings.get(number) ?? [];
      change(history);
      standings.set(number, history);
    }
  };
  each(begun, (history) => history.push(action === 'delete' ? 'deleting' : 'restoring'));
  each(done, (history) => history.push(action === 'delete' ? 'deleted' : 'restored'));
  each(untouched, (history) => history.at(-1)?.endsWith('ing') && history.pop());
}

function isSavedQueue(value: unknown): value is SavedQueue {
  return ['source', 'systemId', 'id', 'name'].every((name) => typeof asFields(value)?.[name] === 'string');
}

export async function readUndoFile(path: string): Promise<UndoContents> {
  const fail = (problem: string): never => {
    throw new UsageError(`cannot restore from ${cleanName(path)}: ${problem}`);
  };
  let header: Fields | undefined;
  const jobs = new Map<number, SavedJob>();
  const standings = new Map<number, Standing[]>();
  let handle: FileHandle | undefined;
  try {
    handle = await open(path);
    for await (const line of handle.readLines()) {
      const fields = parseFields(line.replace(/^\ufeff/, '')) ?? {};
      header ??= fields;
      if (header.version !== version) break;
      if (typeof fields.number === 'number') jobs.set(fields.number, fields as SavedJob);
      else applyEntry(standings, fields);
    }
  } catch (error) {
    fail(describeError(error));
  } finally {
    await handle?.close();
  }
  const { version: found, id, queues } = header ?? {};
  if (typeof found === 'number' && found > version) fail('a newer hivetop wrote it');
  if (
    found !== version ||
    typeof id !== 'string' ||
    !/^\w+$/.test(id) ||
    !Array.isArray(queues) ||
    !queues.every(isSavedQueue)
  )
    return fail('it is not an undo file of hivetop');
  const pending = [...standings].filter(([, history]) => history.length > 0 && !history.includes('restored'));
  return {
    file: new UndoFile(id, path),
    queues,
    jobs: pending
      .sort(([a], [b]) => a - b)
      .map(([number, history]) => {
        const job = jobs.get(number);
        if (!job || !queues[job.queue]) return fail(`job ${number} in it is damaged`);
        const doubt = !history.includes('deleted') ? 'delete' : history.includes('restoring') ? 'restore' : null;
        return { ...job, id: cleanName(String(job.id)), name: cleanName(String(job.name)), doubt };
      }),
    restored: [...standings.values()].filter((history) => history.includes('restored')).length,
  };
}
