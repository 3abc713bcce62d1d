import { accessSync, constants } from 'node:fs';
import { isAbsolute } from 'node:path';
import { noBytes } from '../../../../process/output/chunk.ts';
import { type Batch as FileBatch, FileFollower, type PastLimits } from '../../../../process/output/follower.ts';
import type { Daemon } from '../daemon.ts';
import type { Cursor, LogFile } from './files.ts';
import { readOverRpc, rpcBytes } from './rpc.ts';

export type Batch = FileBatch<LogFile>;

const fileStart: Cursor = { offset: 0, mark: noBytes };

/** Supervisord often keeps its files to itself, and a relative path starts at its own folder. */
function isReadable(path: string): boolean {
  try {
    accessSync(path, constants.R_OK);
    return isAbsolute(path);
  } catch {
    return false;
  }
}

/** Follows a daemon's log files: on disk where it can, else through the daemon. It may outlive a connection. */
export class Follower {
  readonly #follower: FileFollower<LogFile>;
  /** By path, for the files that are read through the daemon. */
  readonly #cursors = new Map<string, Cursor>();

  constructor(past: PastLimits) {
    this.#follower = new FileFollower(past);
  }

  read({ client, local, options }: Daemon, files: readonly LogFile[]): Promise<Batch[]> {
    // Through SSH the same path on this machine is another file.
    const isHere = local && options.machine.isLocal;
    const remote = files.filter(
      (file) => !isHere || !(this.isOnDisk(file) || (!this.#cursors.get(file.path)?.offset && isReadable(file.path))),
    );
    return this.#follower.read(files, {
      files: new Set(remote),
      read: async (pastBytes) => {
        const wanted = remote.map((file) => ({
          file,
          cursor: this.#cursors.get(file.path) ?? (pastBytes === null ? fileStart : null),
          limit: pastBytes ?? rpcBytes,
        }));
        const chunks = await readOverRpc(client, wanted);
        for (const [{ path }, { cursor }] of chunks) this.#cursors.set(path, cursor);
        return chunks;
      },
    });
  }

  isOnDisk({ path }: LogFile): boolean {
    return this.#follower.diskFiles.has(path);
  }

  /** The last line of a file that does not end with a line feed. */
  unfinished(file: LogFile): string[] {
    return this.#follower.unfinished(file);
  }

  /** Lets go of the files that it holds open. */
  close(): void {
    this.#follower.close();
  }
}
