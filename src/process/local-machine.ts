import { readFile } from 'node:fs/promises';
import { homedir, hostname } from 'node:os';
import type { Machine } from '../model/machine.ts';
import { endOf, runHere, startDetached, untilInputCloses } from './commands.ts';
import { processTable } from './process-table.ts';
import { sendSignal } from './signals.ts';

/** The machine that hivetop runs on. */
export const localMachine: Machine = {
  isLocal: true,
  host: hostname(),
  get home() {
    return homedir();
  },
  uid: process.getuid?.() ?? null,
  whyNoShell: null,
  clock: { now: () => Date.now(), toLocal: (time) => Math.round(time) },
  variable: (name) => process.env[name],
  reach: async (place) => place,
  run: runHere,
  stream(words, { signal, env } = {}) {
    const child = startDetached(['/bin/sh'], { signal });
    child.stdin.write(untilInputCloses(words, env));
    return { stdout: child.stdout, ended: endOf(child) };
  },
  processes: async () => processTable(),
  signal: async (pid, signal) => sendSignal(pid, signal),
  readFile: (path) => readFile(path, 'utf8'),
};
