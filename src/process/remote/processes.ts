import { groupBy } from '../../collections.ts';
import { SourceError } from '../../errors.ts';
import type { SignalResult } from '../../model/machine.ts';
import type { ProcessStat, ProcessTable } from '../../model/process.ts';
import { quote } from '../commands.ts';
import { parseCommand, parseStat, parseWords, tickMs } from '../proc-files.ts';
import { maxScriptBytes } from '../process-table.ts';
import { fromLinuxMask, signalName } from '../signals.ts';
import { scriptPaths, shellArguments } from '../stop/shell-script.ts';

/** Runs a script in a POSIX shell on a Linux machine, and gives what it printed. Throws if it could not be run. */
export type RunScript = (script: string) => Promise<string>;

type Listing = { readonly stats: ReadonlyMap<number, ProcessStat>; readonly uptimeMs: number };
type SharedMemory = { readonly stat: ProcessStat; readonly uptimeMs: number; readonly bytes: number | null };

/** Finding shared pages walks the page tables, so it is done anew only this often, or when the size has changed. */
const sharedPagesMs = 10_000;
/** Ends the lines that answer other questions. After it come whole files. */
const filesMark = '==> /dev/null <==\n';

const listScript = 'cat /proc/uptime; grep -s -m 1 KernelPageSize /proc/self/smaps; cat /proc/[0-9]*/stat 2>/dev/null';

/** One process prints them all, each under its name. */
function printFiles(words: string): string {
  return `head -c ${maxScriptBytes + 1} /dev/null ${words} 2>/dev/null`;
}

/** Each pid may be a glob. */
function detailScript(pids: readonly string[], unmeasured: readonly string[], forStop: boolean): string {
  const paths = (some: readonly string[], file: string): string => some.map((pid) => `/proc/${pid}${file}`).join(' ');
  const lines = [
    unmeasured.length > 0 && `grep -s '^Pss:' /dev/null ${paths(unmeasured, '/smaps_rollup')}`,
    forStop && `ls -l ${paths(pids, '/fd/[012]')} 2>/dev/null`,
    forStop &&
      `for p in ${paths(pids, '')}; do kill -0 \${p##*/} 2>/dev/null || [ ! -d $p ] || echo forbidden \${p##*/}; done`,
    printFiles(paths(pids, '/cmdline')),
  ];
  return lines.filter(Boolean).join('\n');
}

/** By path. A name that comes twice was forged by another file's content, so neither is believed. */
function parseFiles(output: string): Map<string, string> {
  const parts = output.slice(output.indexOf(filesMark) + filesMark.length).split(/\n==> (\/.*) <==\n/);
  const files = new Map<string, string>();
  for (let at = 1; at < parts.length; at += 2) {
    const [path = '', text = ''] = parts.slice(at, at + 2);
    files.set(path, files.has(path) ? '' : text);
  }
  return files;
}

/** The roots, the process groups that they or their descendants lead, and all that descend from any of these. */
function treesOf({ stats }: Listing, roots: readonly number[]): ProcessStat[] {
  const byParent = groupBy([...stats.values()], (stat) => stat.parent);
  const byGroup = groupBy([...stats.values()], (stat) => stat.group);
  const pids = new Set(roots);
  for (const pid of pids)
    for (const stat of [byParent.get(pid) ?? [], byGroup.get(pid) ?? []].flat()) pids.add(stat.pid);
  return [...pids].flatMap((pid) => stats.get(pid) ?? []).filter(({ zombie }) => !zombie);
}

/** The processes of a machine or container where only a shell can be run. It needs /proc, cat, grep, head and ls. */
export class ShellProcesses {
  /** On our clock. */
  #bootAt = 0;
  readonly #sharedMemory = new Map<number, SharedMemory>();
  /** Holds on output and signals, which must keep their order. */
  #writes: Promise<unknown> = Promise.resolve();

  constructor(private readonly run: RunScript) {}

  /** See `Machine.processes`. */
  async read(roots: readonly number[], forStop = false): Promise<ProcessTable> {
    const listing = this.#parseListing(Date.now(), await this.run(listScript));
    const wanted = treesOf(listing, roots);
    const unmeasured = forStop ? [] : this.#unmeasured(listing, wanted, roots);
    const pidsOf = (some: readonly ProcessStat[]): string[] => some.map(({ pid }) => `${pid}`);
    const output = wanted.length > 0 ? await this.run(detailScript(pidsOf(wanted), pidsOf(unmeasured), forStop)) : '';
    return this.#table(listing, output, unmeasured, forStop ? wanted : []);
  }

  /** As `read` for a stop of pid 1, with a script fewer: a container has few processes, and is slow to enter. */
  async readContainer(): Promise<ProcessTable> {
    const askedAt = Date.now();
    const output = await this.run(`${listScript}\n${detailScript(['[0-9]*'], [], true)}`);
    const listing = this.#parseListing(askedAt, output.slice(0, output.indexOf(filesMark)));
    return this.#table(listing, output, [], treesOf(listing, [1]));
  }

  async #table(
    { stats, uptimeMs }: Listing,
    output: string,
    unmeasured: readonly ProcessStat[],
    toStop: readonly ProcessStat[],
  ): Promise<ProcessTable> {
    const answers = output.slice(0, output.indexOf(filesMark));
    const find = (line: RegExp): Map<string | undefined, string | undefined> =>
      new Map(Array.from(answers.matchAll(line), ([, key, value]) => [key, value]));
    const sizes = find(/^\/proc\/(\d+)\/smaps_rollup:Pss: +(\d+)/gm);
    for (const stat of unmeasured)
      this.#sharedMemory.set(stat.pid, { stat, uptimeMs, bytes: Number(sizes.get(`${stat.pid}`)) * 1024 || null });
    const pipes = find(/ (\/proc\/\d+\/fd\/\d) -> (pipe:\S+)$/gm);
    const forbidden = find(/^forbidden (\d+)$/gm);
    const commands = parseFiles(output);
    const words = (pid: number): string[] => parseWords(commands.get(`/proc/${pid}/cmdline`) ?? '');
    const scripts = await this.#readScripts(toStop, words);
    const groups = new Set(Array.from(stats.values(), ({ group }) => group));
    const bootAt = this.#bootAt;
    return {
      pids: () => [...stats.keys()],
      lastPid: () => null,
      has: (pid) => stats.has(pid),
      hasGroup: (group) => groups.has(group),
      readAt: () => uptimeMs,
      stat: (pid) => stats.get(pid) ?? null,
      command: (pid) => parseCommand(commands.get(`/proc/${pid}/cmdline`) ?? ''),
      words,
      startedAt: (stat) => Math.round(bootAt + stat.birth * tickMs),
      proportionalBytes: (pid) => this.#sharedMemory.get(pid)?.bytes ?? null,
      maySignal: (pid) => !forbidden.has(`${pid}`),
      pipeAt: (pid, fd) => pipes.get(`/proc/${pid}/fd/${fd}`) ?? null,
      scriptAt: (path) => scripts.get(path) ?? null,
      holdOutput: (pid) => {
        this.#write(holdScript(pid)).catch(() => {});
        return { discard() {}, close() {} };
      },
    };
  }

  /** It goes by its name, since the two machines may number it differently. */
  async signal(pid: number, signal: number): Promise<SignalResult> {
    const name = signal === 0 ? '0' : signalName(signal);
    const output = await this.#write(`LC_ALL=C kill -${quote(name)} ${Math.trunc(pid)} 2>&1 && echo sent`);
    return /^sent$/m.test(output) ? 'sent' : /not permitted/i.test(output) ? 'forbidden' : 'gone';
  }

  #write(script: string): Promise<string> {
    const done = this.#writes.then(() => this.run(script));
    this.#writes = done.catch(() => {});
    return done;
  }

  #parseListing(askedAt: number, output: string): Listing {
    const uptimeMs = Number.parseFloat(output) * 1000;
    const pageBytes = Number(/^KernelPageSize: +(\d+)/m.exec(output)?.[1] ?? 4) * 1024;
    const stats = new Map<number, ProcessStat>();
    // A name may hold a line feed, but is too short to pass for the numbers.
    for (const [line, pid] of output.matchAll(/^(\d+) \(.{0,64}?\) \S(?: -?\d+){35,}$/gms)) {
      const stat = parseStat(Number(pid), line, pageBytes);
      const { caught = 0, ignored = 0 } = stat?.signals ?? {};
      if (stat)
        stats.set(stat.pid, { ...stat, signals: { caught: fromLinuxMask(caught), ignored: fromLinuxMask(ignored) } });
    }
    // An empty table would say that every worker has gone.
    if (stats.size === 0 || Number.isNaN(uptimeMs)) throw new SourceError('its processes cannot be read from /proc');
    this.#bootAt = Math.min(Math.max(this.#bootAt, askedAt - uptimeMs), Date.now() - uptimeMs);
    return { stats, uptimeMs };
  }

  /** Those that share a tree with others, and whose shared pages are not known or may have changed. */
  #unmeasured({ stats, uptimeMs }: Listing, wanted: readonly ProcessStat[], roots: readonly number[]): ProcessStat[] {
    for (const [pid, known] of this.#sharedMemory) {
      const { birth, memoryBytes = 0 } = stats.get(pid) ?? {};
      const isSame = birth === known.stat.birth && Math.abs(memoryBytes - known.stat.memoryBytes) <= memoryBytes / 50;
      if (!isSame || uptimeMs - known.uptimeMs >= sharedPagesMs) this.#sharedMemory.delete(pid);
    }
    const [parents, tops] = [new Set(wanted.map(({ parent }) => parent)), new Set(roots)];
    return wanted.filter(({ pid }) => (parents.has(pid) || !tops.has(pid)) && !this.#sharedMemory.has(pid));
  }

  async #readScripts(stats: readonly ProcessStat[], words: (pid: number) => string[]): Promise<Map<string, string>> {
    const paths = stats.flatMap(({ pid }) => {
      const shellWords = shellArguments(words(pid));
      return shellWords ? scriptPaths(pid, shellWords) : [];
    });
    if (paths.length === 0) return new Map();
    // Reading a pipe would take another's data.
    const regular = `set --; for f in ${[...new Set(paths)].map(quote).join(' ')}; do [ -f "$f" ] && set -- "$@" "$f"; done`;
    const files = parseFiles(await this.run(`${regular}\n${printFiles('"$@"')}`));
    return new Map([...files].filter(([, text]) => Buffer.byteLength(text) <= maxScriptBytes));
  }
}

/** Keeps the process's output pipes open, and empties them once it has gone. It ends with their last writer, or with its shell. */
function holdScript(pid: number): string {
  const drain = `while [ -d /proc/${pid} ] && [ -d /proc/$$ ]; do sleep 0.2; done; [ -d /proc/${pid} ] || cat <&4`;
  return `for f in /proc/${pid}/fd/[12]; do [ -p $f ] && { { ${drain}; } >/dev/null 2>&1 & } 4<$f; done`;
}
