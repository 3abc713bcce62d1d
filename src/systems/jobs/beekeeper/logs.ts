import type { LogEntry } from '../../../model/log-entry.ts';
import type { LogRequest } from '../../../model/source.ts';
import { allLogTopics, decodeLog, decodeLogFields } from '../../../protocols/beekeeper/log.ts';
import { type Rpc, TokenError } from '../../../protocols/beekeeper/rpc.ts';
import { plural } from '../../../text/format.ts';

const tailMethod = '_bkpr.logtail.tail';

/** Tells of the first malformed entry, then the 10th, the 100th and so on. */
function malformedCounter(notice: LogRequest['notice']): () => void {
  let count = 0;
  return () => {
    if (Number.isInteger(Math.log10(++count))) notice(`${plural(count, 'malformed log message')} skipped`);
  };
}

/** The entries that LogTail keeps, or why there are none. Its own filters refuse most regexes, so none is sent. */
async function askLogTail(rpc: Rpc, request: LogRequest, skip: () => void): Promise<LogEntry[] | string> {
  // Live entries are held back meanwhile, and not every broker tells us that nobody listens.
  const reply = await rpc.call(tailMethod, { count: request.history }, request.live ? 2000 : 4000);
  if (reply.kind === 'unserved') return 'no LogTail worker runs on this bus';
  if (reply.kind === 'timeout') return 'no LogTail worker answers';
  if (reply.kind === 'error') return `LogTail failed with "${reply.message}"`;
  if (!Array.isArray(reply.result)) return "LogTail's answer is malformed";
  const entries = reply.result.map(decodeLogFields);
  for (const entry of entries) if (!entry) skip();
  return entries.filter((entry) => entry !== null);
}

/** LogTail collects the entries of `hivetop run` pools too. */
function mergeHistories(collected: readonly LogEntry[], ofPools: readonly LogEntry[]): readonly LogEntry[] {
  if (ofPools.length === 0) return collected;
  const keyOf = ({ time, host, pid, message }: LogEntry): string => `${time} ${host} ${pid} ${message}`;
  const kept = new Set(ofPools.map(keyOf));
  return [...collected.filter((entry) => !kept.has(keyOf(entry))), ...ofPools].sort((a, b) => a.time - b.time);
}

export async function readLogs(
  rpc: Rpc,
  request: LogRequest,
  poolHistory: (count: number) => Promise<readonly LogEntry[]>,
): Promise<readonly LogEntry[]> {
  const { live, history, notice } = request;
  const skip = malformedCounter(notice);
  if (live) {
    await rpc.link.follow(allLogTopics, (text) => {
      const entry = decodeLog(text);
      if (entry) live(entry);
      else skip();
    });
  }
  if (history === 0) return [];
  const [collected, ofPools] = await Promise.all([askLogTail(rpc, request, skip), poolHistory(history)]).catch(
    (error) => {
      // The live stream needs no token.
      if (error instanceof TokenError && live) return [error.message, []] as const;
      throw error;
    },
  );
  if (typeof collected !== 'string') return mergeHistories(collected, ofPools).slice(-history);
  if (ofPools.length === 0) notice(`no history: ${collected}`);
  return ofPools;
}
