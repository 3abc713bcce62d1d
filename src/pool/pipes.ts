import { execFileSync } from 'node:child_process';
import { constants, mkdtempSync, openSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** File descriptors. */
export type Pipe = { readonly read: number; readonly write: number };

/**
 * Node gives a child sockets for pipes, and on Linux a program cannot open a socket as /dev/stdout. So a
 * worker's two streams are FIFOs. Null where none are needed or can be made, as on a read-only file system.
 */
export function makePipes(): readonly Pipe[] | null {
  if (process.platform !== 'linux') return null;
  let folder: string | undefined;
  try {
    folder = mkdtempSync(join(tmpdir(), 'hivetop-pipes-'));
    const paths = [join(folder, 'stdout'), join(folder, 'stderr')];
    execFileSync('mkfifo', paths, { stdio: 'ignore' });
    // Its end can read too, so that SIGPIPE does not end it in mid-job when the pool is killed.
    return paths.map((path) => ({ write: openSync(path, constants.O_RDWR), read: openSync(path, constants.O_RDONLY) }));
  } catch {
    return null;
  } finally {
    if (folder) rmSync(folder, { recursive: true, force: true });
  }
}
