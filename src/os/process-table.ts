import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { uptime } from 'node:os';
import { basename } from 'node:path';

export type ProcessStat = {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** The program's short name. */
  readonly name: string;
  /** It has exited, and its parent has not collected it yet. */
  readonly zombie: boolean;
  readonly suspended: boolean;
  /** Tells it from a later process with the same pid. */
  readonly birth: number;
  readonly cpuMs: number;
  /** CPU time of the children that it has collected. */
  readonly reapedCpuMs: number;
  readonly memoryBytes: number;
  /** Bit masks of the first 31 signals. Null where the system does not say. */
  readonly signals: { readonly caught: number; readonly ignored: number } | null;
};

/** The processes of this machine. */
export type ProcessTable = {
  pids(): readonly number[];
  stat(pid: number): ProcessStat | null;
  command(pid: number): string;
  startedAt(stat: ProcessStat): number;
};

/** /proc counts in hundredths of a second, whatever the kernel's own tick. */
const tickMs = 10;

/** Empty when the process, or /proc, is not there. */
export function readProc(pid: number | 'self', file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

let pageBytes: number | undefined;

function pageSize(): number {
  const ownPages = Number(readProc('self', 'statm').split(' ')[1]);
  return 2 ** Math.round(Math.log2(process.memoryUsage.rss() / ownPages));
}

const procTable: ProcessTable = {
  pids: () => readdirSync('/proc').map(Number).filter(Number.isInteger),
  stat(pid) {
    const line = readProc(pid, 'stat');
    if (line === '') return null;
    // The name may hold spaces and brackets. Fields are numbered as in proc(5).
    const nameEnd = line.lastIndexOf(')');
    const fields = line.slice(nameEnd + 2).split(' ', 32);
    const field = (number: number): number => Number(fields[number - 3]);
    pageBytes ??= pageSize();
    return {
      pid,
      parent: field(4),
      group: field(5),
      name: line.slice(line.indexOf('(') + 1, nameEnd),
      zombie: fields[0] === 'Z' || fields[0] === 'X',
      suspended: fields[0] === 'T',
      birth: field(22),
      cpuMs: (field(14) + field(15)) * tickMs,
      reapedCpuMs: (field(16) + field(17)) * tickMs,
      memoryBytes: field(24) * pageBytes,
      signals: { ignored: field(33), caught: field(34) },
    };
  },
  command: (pid) => readProc(pid, 'cmdline').replaceAll('\0', ' ').trim(),
  startedAt: (stat) => Math.round(Date.now() - uptime() * 1000 + stat.birth * tickMs),
};

/** `[[days-]hours:]minutes:seconds`, as ps prints CPU time. */
function parseCpuTime(text: string): number {
  const [seconds = 0, minutes = 0, hours = 0, days = 0] = text.split(/[-:]/).map(Number).reverse();
  return (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000;
}

/** One run of ps. With -S, a process's time includes that of the children it has collected. */
export function psTable(): ProcessTable {
  const columns = ['pid', 'ppid', 'pgid', 'state', 'rss', 'time', 'lstart', 'args'].flatMap((name) => [
    '-o',
    `${name}=`,
  ]);
  const output = execFileSync('ps', ['-A', '-ww', process.platform === 'linux' ? '--cumulative' : '-S', ...columns], {
    encoding: 'utf8',
    env: { ...process.env, LC_ALL: 'C' },
    maxBuffer: 2 ** 28,
  });
  const rows = new Map<number, ProcessStat & { command: string }>();
  for (const line of output.trim().split('\n')) {
    const [pid, parent, group, state = '', rss, time = '', ...rest] = line.trim().split(/\s+/);
    rows.set(Number(pid), {
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      name: basename(rest[5] ?? ''),
      zombie: state.startsWith('Z'),
      suspended: state.startsWith('T'),
      birth: Date.parse(rest.slice(0, 5).join(' ')),
      cpuMs: parseCpuTime(time),
      reapedCpuMs: 0,
      memoryBytes: Number(rss) * 1024,
      signals: null,
      command: rest.slice(5).join(' '),
    });
  }
  return {
    pids: () => [...rows.keys()],
    stat: (pid) => rows.get(pid) ?? null,
    command: (pid) => rows.get(pid)?.command ?? '',
    startedAt: (stat) => stat.birth,
  };
}

export function processTable(): ProcessTable {
  return process.platform === 'linux' ? procTable : psTable();
}
