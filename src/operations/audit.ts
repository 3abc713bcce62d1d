import { appendFileSync, closeSync, fstatSync, mkdirSync, openSync, readSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { stateFolder } from '../state-folder.ts';
import { type Fields, parseFields } from '../text/wire.ts';

export type AuditEntry = {
  readonly action: string;
  /** The service or queue. */
  readonly subject: string;
  readonly sources: readonly string[];
  readonly outcome: 'started' | 'done' | 'failed';
  readonly detail: string;
};

const recentBytes = 256 * 1024;

export function auditPath(): string {
  return join(stateFolder(), 'audit.jsonl');
}

export function operatorName(): string {
  return `${process.env.SUDO_USER ?? process.env.USER ?? `uid ${process.getuid?.()}`}@${hostname()}`;
}

/** Synchronous, so that the line is on file before the write it announces is made. */
export function appendAudit(entry: AuditEntry, context: string | null): void {
  const line = { version: 1, time: new Date().toISOString(), operator: operatorName(), context, ...entry };
  mkdirSync(dirname(auditPath()), { recursive: true, mode: 0o700 });
  appendFileSync(auditPath(), `${JSON.stringify(line)}\n`, { mode: 0o600 });
}

/** The end of the file, oldest first. Without a readable file there is no record; writing reports why. */
export function recentAudit(): Fields[] {
  let file: number | undefined;
  try {
    file = openSync(auditPath(), 'r');
    const tail = Buffer.alloc(recentBytes);
    const length = readSync(file, tail, 0, recentBytes, Math.max(0, fstatSync(file).size - recentBytes));
    return tail
      .toString('utf8', 0, length)
      .split('\n')
      .map(parseFields)
      .filter((fields) => fields !== null);
  } catch {
    return [];
  } finally {
    if (file !== undefined) closeSync(file);
  }
}
