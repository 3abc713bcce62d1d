import type { LogEntry } from '../../../model/log-entry.ts';
import type { LogRequest } from '../../../model/source.ts';
import { allLogTopics, decodeLog, decodeLogFields } from '../../../protocols/beekeeper/log.ts';
import { type Rpc, TokenError } from '../../../protocols/beekeeper/rpc.ts';
import { formatClock, plural } from '../../../text/format.ts';
import { followBusyTopic } from '../../../transports/mqtt/busy-topic.ts';
import type { Link } from '../../../transports/mqtt/link.ts';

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

export type LogReaders = {
  readonly rpc: Rpc;
  /** Makes another link to the same broker. */
  readonly connect: (signal: AbortSignal) => Promise<Link>;
  readonly closed: AbortSignal;
  readonly poolHistory: (count: number) => Promise<readonly LogEntry[]>;
};

function followLive(
  { rpc, connect, closed }: LogReaders,
  live: (entry: LogEntry) => void,
  notice: LogRequest['notice'],
  skip: () => void,
): Promise<void> {
  let latest = Date.now();
  const take = (text: string): void => {
    const entry = decodeLog(text);
    latest = entry?.time ?? latest;
    if (entry) live(entry);
    else skip();
  };
  const onSkip = (): void =>
    notice(`skipped the entries from ${formatClock(latest)} until now: they come faster than the link carries them`);
  // The core then connects anew, and asks for the history.
  const onFailure = (): void => rpc.link.close();
  return followBusyTopic({ filter: allLogTopics, connect, take, onSkip, onFailure }, closed);
}

export async function readLogs(readers: LogReaders, request: LogRequest): Promise<readonly LogEntry[]> {
  const { rpc, poolHistory } = readers;
  const { live, history, notice } = request;
  const skip = malformedCounter(notice);
  if (live) await followLive(readers, live, notice, skip);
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
