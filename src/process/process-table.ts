import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { uptime } from 'node:os';
import { basename } from 'node:path';
import { describeError, HivetopError } from '../errors.ts';
import type { ProcessStat, ProcessTable } from '../model/process.ts';
import { parseCommand, parseStat, parseWords, tickMs } from './proc-files.ts';
import { sendSignal } from './signals.ts';
import { HeldOutput } from './stop/held-output.ts';

export type { ProcessStat, ProcessTable };

/** Empty when the process, or /proc, is not there. */
export function readProc(pid: number | 'self' | 'sys', file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

let boot = { at: 0, readAt: 0 };

/** It moves when the clock is set, so it is kept for a second only. */
function bootTime(): number {
  const now = Date.now();
  if (Math.abs(now - boot.readAt) > 1000) boot = { at: now - uptime() * 1000, readAt: now };
  return boot.at;
}

let pageBytes: number | undefined;

function pageSize(): number {
  const ownPages = Number(readProc('self', 'statm').split(' ')[1]);
  return 2 ** Math.round(Math.log2(process.memoryUsage.rss() / ownPages));
}

/** Longer than any entry script, and short enough to search quickly. */
export const maxScriptBytes = 65_536;

/** What is the same with /proc and with ps. */
const common: Pick<ProcessTable, 'readAt' | 'hasGroup' | 'maySignal' | 'pipeAt' | 'scriptAt' | 'holdOutput'> = {
  readAt: () => performance.now(),
  hasGroup: (group) => sendSignal(-group, 0) !== 'gone',
  maySignal: (pid) => sendSignal(pid, 0) !== 'forbidden',
  pipeAt(pid, fd) {
    try {
      const target = readlinkSync(`/proc/${pid}/fd/${fd}`);
      return target.startsWith('pipe:') ? target : null;
    } catch {
      return null;
    }
  },
  scriptAt(path) {
    try {
      const stat = statSync(path);
      return stat.isFile() && stat.size <= maxScriptBytes ? readFileSync(path, 'utf8') : null;
    } catch {
      return null;
    }
  },
  holdOutput: (pid) => new HeldOutput(pid),
};

const procTable: ProcessTable = {
  ...common,
  pids: () => readdirSync('/proc').map(Number).filter(Number.isInteger),
  lastPid: () => Number(readProc('sys', 'kernel/ns_last_pid')) || null,
  has: (pid) => existsSync(`/proc/${pid}`),
  stat(pid) {
    pageBytes ??= pageSize();
    return parseStat(pid, readProc(pid, 'stat'), pageBytes);
  },
  command: (pid) => parseCommand(readProc(pid, 'cmdline')),
  words: (pid) => parseWords(readProc(pid, 'cmdline')),
  startedAt: (stat) => Math.round(bootTime() + stat.birth * tickMs),
  proportionalBytes: (pid) => Number(/^Pss: +(\d+)/m.exec(readProc(pid, 'smaps_rollup'))?.[1]) * 1024 || null,
};

/** `[[days-]hours:]minutes:seconds`, as ps prints CPU time. */
function parseCpuTime(text: string): number {
  const [seconds = 0, minutes = 0, hours = 0, days = 0] = text.split(/[-:]/).map(Number).reverse();
  return (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000;
}

/** A Ctrl-C meant for us ends ps too, so it gets more than one try. */
function runPs(triesLeft = 3): string {
  const columns = ['pid', 'ppid', 'pgid', 'state', 'rss', 'time', 'lstart', 'args'].flatMap((name) => [
    '-o',
    `${name}=`,
  ]);
  try {
    return execFileSync('ps', ['-A', '-ww', ...columns], {
      encoding: 'utf8',
      env: { ...process.env, LC_ALL: 'C' },
      stdio: ['ignore', 'pipe', 'ignore'],
      maxBuffer: 2 ** 28,
      timeout: 5000,
    });
  } catch (error) {
    if (triesLeft > 1) return runPs(triesLeft - 1);
    throw new HivetopError(`cannot list processes with ps: ${describeError(error)}`);
  }
}

/** One run of ps. Throws a HivetopError if that fails. */
export function psTable(): ProcessTable {
  const output = runPs();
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
      reapedCpuMs: null,
      memoryBytes: Number(rss) * 1024,
      signals: null,
      command: rest.slice(5).join(' '),
    });
  }
  return {
    ...common,
    pids: () => [...rows.keys()],
    lastPid: () => null,
    has: (pid) => rows.has(pid),
    stat: (pid) => rows.get(pid) ?? null,
    command: (pid) => rows.get(pid)?.command ?? '',
    words: (pid) => rows.get(pid)?.command.split(' ') ?? [],
    startedAt: (stat) => stat.birth,
    proportionalBytes: () => null,
  };
}

export function processTable(): ProcessTable {
  return process.platform === 'linux' ? procTable : psTable();
}
