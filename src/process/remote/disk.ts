import { randomUUID } from 'node:crypto';
import { constants } from 'node:fs';
import { RefusedError } from '../../errors.ts';
import type { Machine } from '../../model/machine.ts';
import { quote } from '../commands.ts';
import type { FileStat } from '../output/disk-file.ts';

export type RemoteStat = FileStat & {
  readonly path: string;
  /** Tells it from a later file with the same inode, where the file system keeps the time of birth. */
  readonly id: string;
  readonly kind: 'file' | 'folder' | 'other';
};

/** By path. What is missing is left out. */
export type Listing = ReadonlyMap<string, RemoteStat>;

const statFormat = '%d %i %.9W %s %.3Y %h %f %n';
const kinds: Readonly<Record<number, RemoteStat['kind']>> = {
  [constants.S_IFREG]: 'file',
  [constants.S_IFDIR]: 'folder',
};

/** Gathers what is asked for in one turn of the event loop, so that it takes one round trip. */
function batched<Item, Result>(
  ask: (items: readonly Item[]) => Promise<readonly Result[]>,
): (item: Item) => Promise<Result> {
  let batch: { readonly items: Item[]; readonly results: Promise<readonly Result[]> } | undefined;
  return async (item) => {
    if (!batch) {
      const items: Item[] = [];
      const results = new Promise(setImmediate).then(() => {
        batch = undefined;
        return ask(items);
      });
      batch = { items, results };
    }
    const at = batch.items.push(item) - 1;
    return (await batch.results)[at] as Result;
  };
}

function parseListing(output: Buffer): Listing {
  const lines = output.toString().matchAll(/^(\d+) (\d+) (\S+) (\d+) ([\d.]+) (\d+) ([\da-f]+) (.+)$/gm);
  return new Map(
    Array.from(lines, ([, dev, ino, birth, size, mtime, nlink, mode = '', path = '']) => [
      path,
      {
        path,
        id: `${dev} ${ino} ${birth}`,
        kind: kinds[Number.parseInt(mode, 16) & constants.S_IFMT] ?? 'other',
        dev: Number(dev),
        ino: Number(ino),
        size: Number(size),
        mtimeMs: Number(mtime) * 1000,
        nlink: Number(nlink),
      },
    ]),
  );
}

function statScript(words: readonly string[]): string {
  return `LC_ALL=C stat -L -c '${statFormat}' -- ${[...new Set(words)].join(' ')}`;
}

/** Another machine's files, through its shell. It needs stat, tail, head and ls. Times are on that machine's clock. */
export class RemoteDisk {
  constructor(readonly machine: Machine) {}

  /** Runs each script, and gives what it printed. */
  readonly #run = batched(async (scripts: readonly string[]) => {
    const { shell, whyNoShell } = this.machine;
    if (!shell) throw new RefusedError(whyNoShell ?? '');
    const mark = randomUUID();
    const output = await shell.run(scripts.map((script) => `${script}\nprintf ${mark}\n`).join(''));
    let from = 0;
    return scripts.map(() => {
      const part = output.subarray(from, output.indexOf(mark, from));
      from += part.length + mark.length;
      return part;
    });
  });

  /** One process answers for all, so the listing may hold more than was asked for. */
  readonly #stat = batched(async (lists: readonly (readonly string[])[]) => {
    const listing = parseListing(await this.#run(statScript(lists.flat())));
    return lists.map(() => listing);
  });

  /** Null for a file that no longer has that path, which is checked after the reading. */
  readonly read = batched(async (ranges: readonly { stat: RemoteStat; from: number; to: number }[]) => {
    const parts = ranges.map(({ stat, from, to }) =>
      this.#run(`tail -c +${from + 1} -- ${quote(stat.path)} | head -c ${to - from}`),
    );
    const after = this.#run(statScript(ranges.map(({ stat }) => quote(stat.path)))).then(parseListing);
    const [listing, ...bytes] = await Promise.all([after, ...parts]);
    return ranges.map(({ stat }, at) => (listing.get(stat.path)?.id === stat.id ? (bytes[at] as Buffer) : null));
  });

  stat(paths: readonly string[]): Promise<Listing> {
    return this.#stat(paths.map(quote));
  }

  /** The paths, and the copies that rotation has made of the first. */
  statWithCopies(path: string, others: readonly string[]): Promise<Listing> {
    return this.#stat([`${quote(path)}[.-][0-9]*`, ...[path, ...others].map(quote)]);
  }

  statFolder(folder: string): Promise<Listing> {
    return this.#stat([`${quote(folder.replace(/\/$/, ''))}/*`]);
  }

  async isReadable(path: string): Promise<boolean> {
    return (await this.#run(`[ -r ${quote(path)} ] && echo`)).length > 0;
  }

  /** The names in a folder, with "/" after each that is a folder or a link to one. */
  async names(folder: string): Promise<string[]> {
    const output = await this.#run(`QUOTING_STYLE=literal ls -1ApL -- ${quote(folder)}`);
    return output.toString().split('\n').filter(Boolean);
  }
}
