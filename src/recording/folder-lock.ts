import { randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, readlinkSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { describeError, UsageError } from '../errors.ts';
import { processTable, readProc } from '../process/process-table.ts';
import { sendSignal } from '../process/signals.ts';
import { cleanName } from '../text/clean.ts';
import { sleep } from '../time.ts';

/** `place` is the same for two processes exactly when each can see the other's pid. */
type Holder = { readonly host: string; readonly place: string; readonly pid: number; readonly birth?: number };

const renewMs = 1000;
/** A holder on another machine or in another container is alive while it renews its file within this long. */
const silenceMs = 4000;

function ownPlace(): string {
  const bootId = readProc('sys', 'kernel/random/boot_id').trim();
  return bootId ? `${bootId} ${readlinkSync('/proc/self/ns/pid')}` : hostname();
}

function modifiedAt(path: string): number | undefined {
  return statSync(path, { throwIfNoEntry: false })?.mtimeMs;
}

/** Null for a file that was left behind. */
async function liveHolder(path: string, own: Holder): Promise<Partial<Holder> | null> {
  let holder: Partial<Holder> = {};
  try {
    holder = { ...JSON.parse(readFileSync(path, 'utf8')) };
  } catch {
    // It is being written, or was torn.
  }
  if (holder.place === own.place && typeof holder.pid === 'number') {
    const stat = processTable().stat(holder.pid);
    if (stat) return !stat.zombie && stat.birth === holder.birth ? holder : null;
    // /proc may hide another user's process.
    if (sendSignal(holder.pid, 0) !== 'forbidden') return null;
  }
  // Two machines' clocks may differ, so only a change counts.
  const first = modifiedAt(path);
  for (let waited = 0; first !== undefined && waited < silenceMs; waited += 100) {
    await sleep(100);
    const latest = modifiedAt(path);
    if (latest !== first) return latest === undefined ? null : holder;
  }
  return null;
}

/**
 * Keeps a second recorder out, and gives the way to let go. Each writes a file of its own and then looks for others,
 * so two that start together cannot both miss the other.
 */
export async function lockFolder(folder: string): Promise<() => void> {
  const { pid } = process;
  const own: Holder = { host: hostname(), place: ownPlace(), pid, birth: processTable().stat(pid)?.birth };
  const name = `recorder-${randomUUID()}.lock`;
  const write = (flag: string): void => writeFileSync(join(folder, name), JSON.stringify(own), { flag, mode: 0o600 });
  const remove = (file: string): void => rmSync(join(folder, file), { force: true });
  const timer = setInterval(() => {
    try {
      write(modifiedAt(join(folder, name)) === undefined ? 'wx' : 'r+');
    } catch {
      // The recording's own writes report what is wrong with the folder.
    }
  }, renewMs).unref();
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (let triesLeft = 3; ; triesLeft--) {
      write('w');
      let other: Partial<Holder> | null = null;
      for (const file of readdirSync(folder).filter((file) => /^recorder-.*\.lock$/.test(file) && file !== name)) {
        other ??= await liveHolder(join(folder, file), own);
        if (!other) remove(file);
      }
      if (!other) break;
      remove(name);
      const who = other.pid ? cleanName(` (pid ${other.pid} on ${other.host})`) : '';
      if (triesLeft === 0) throw new UsageError(`another hivetop record${who} is already recording in ${folder}`);
      await sleep(Math.random() * 100);
    }
  } catch (error) {
    clearInterval(timer);
    if (error instanceof UsageError) throw error;
    const isFile = ['EEXIST', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '');
    throw new UsageError(`cannot record in ${folder}: ${isFile ? 'it is not a folder' : describeError(error)}`);
  }
  return () => {
    clearInterval(timer);
    remove(name);
  };
}
