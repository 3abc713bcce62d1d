import { isUtf8 } from 'node:buffer';
import type { Redis } from 'ioredis';
import { UsageError } from '../../errors.ts';
import type { JobToRestore, Receipt, ServerIdentity } from '../../model/job-controls.ts';
import { asFields } from '../../text/wire.ts';
import { known, tryReply } from '../../transports/redis/replies.ts';

/*
 * hivetop can be killed between a write and its line in the undo file. So the script that deletes or restores a job
 * also sets a bit in Redis, two bits for each job of a file. A delete that ends in order removes its key again.
 */

/** Longer than an undo file is kept. */
const lifetimeSec = 15 * 86_400;

/** The key for one undo file, in the cluster slot of `beside`. */
export function receiptKey(prefix: string, file: string, beside: string): string {
  const tag = /\{[^}]+\}/.exec(beside)?.[0] ?? `{${beside}}`;
  return `${prefix}hivetop:undo:${file}:${tag}`;
}

/** Lua. A delete does not depend on its receipt, so it also works for a user who may not set bits. */
export const noteDeleted = `
local function noteDeleted(key, number)
  redis.pcall('SETBIT', key, 2 * number, 1)
  redis.pcall('EXPIRE', key, ${lifetimeSec})
end`;

/** Lua that runs `body` unless the job was restored before, or never deleted. ARGV begins with `restoreArguments`. */
export function restoreOnce(body: string): string {
  return `
local receipt, bit = ARGV[1], 2 * ARGV[2]
if ARGV[3] == 'delete' and redis.call('GETBIT', receipt, bit) == 0 then return 0 end
-- A script that fails halfway is not undone, so the bit is first written as it is, to prove that it can be.
if redis.call('GETBIT', receipt, bit + 1) == 1 then return 0 end
redis.call('SETBIT', receipt, bit + 1, 0)
redis.pcall('EXPIRE', receipt, ${lifetimeSec})
${body}
redis.call('SETBIT', receipt, bit + 1, 1)
return 1`;
}

export function restoreArguments(
  prefix: string,
  beside: string,
  { receipt, doubt }: JobToRestore,
): (string | number)[] {
  return [...receiptArguments(prefix, beside, receipt), doubt ?? ''];
}

export function receiptArguments(prefix: string, beside: string, receipt: Receipt | undefined): [string, number] {
  if (!receipt) throw new Error('a delete needs an undo file');
  return [receiptKey(prefix, receipt.file, beside), receipt.number];
}

export async function identifyRedis(link: { readonly db: number; nodes(): readonly Redis[] }): Promise<ServerIdentity> {
  const [node] = link.nodes();
  const info = node && known(await tryReply(node.info('server')));
  return { server: /^run_id:(\w+)/m.exec(info ?? '')?.[1] ?? null, database: link.db };
}

/** Bytes in an undo file: text where they are text, so that the file can be read and searched. */
export type SavedBytes = string | { readonly base64: string };

export function saveBytes(bytes: Buffer): SavedBytes {
  return isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString('base64') };
}

export function damaged(): never {
  throw new UsageError('a job in the undo file is damaged');
}

export function loadBytes(saved: unknown): Buffer {
  if (typeof saved === 'string') return Buffer.from(saved);
  const base64 = asFields(saved)?.base64;
  return typeof base64 === 'string' ? Buffer.from(base64, 'base64') : damaged();
}
