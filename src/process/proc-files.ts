import type { ProcessStat } from '../model/process.ts';

/** /proc counts in hundredths of a second, whatever the kernel's own tick. */
export const tickMs = 10;

/**
 * Fields 2 to 5, 14 to 17, 22, 24, 33 and 34 of proc(5). The name may hold spaces and brackets. Field 38 is -1 for
 * a thread, which has an unlisted folder of its own and so does not match.
 */
const statLine =
  /\((.{0,64})\) (\S) (\d+) (-?\d+)(?: \S+){8} (\d+) (\d+) (\d+) (\d+)(?: \S+){4} (\d+) \S+ (\d+)(?: \S+){8} (\d+) (\d+)(?: \S+){3} \d/s;

/** The text of /proc/PID/stat. */
export function parseStat(pid: number, text: string, pageBytes: number): ProcessStat | null {
  const fields = statLine.exec(text);
  if (!fields) return null;
  return {
    pid,
    name: fields[1] as string,
    zombie: fields[2] === 'Z' || fields[2] === 'X',
    suspended: fields[2] === 'T',
    parent: Number(fields[3]),
    group: Number(fields[4]),
    cpuMs: (Number(fields[5]) + Number(fields[6])) * tickMs,
    reapedCpuMs: (Number(fields[7]) + Number(fields[8])) * tickMs,
    birth: Number(fields[9]),
    memoryBytes: Number(fields[10]) * pageBytes,
    signals: { ignored: Number(fields[11]), caught: Number(fields[12]) },
  };
}

/** The text of /proc/PID/cmdline, as one line. */
export function parseCommand(text: string): string {
  return text.replaceAll('\0', ' ').trim();
}

export function parseWords(text: string): string[] {
  return text.split('\0').filter(Boolean);
}
