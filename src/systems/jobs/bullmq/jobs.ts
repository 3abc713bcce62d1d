import type { JobDetail, JobSummary } from '../../../model/job-controls.ts';
import { cleanName, cleanText, maxTextLength } from '../../../text/clean.ts';
import { formatBytes, formatCount } from '../../../text/format.ts';
import { asAmount, asName } from '../../../text/wire.ts';
import { readFromEnd, readInPages } from '../../../transports/redis/pages.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';

/** Redis cannot give a part of a hash field, so a larger one is not read. */
const largestField = 1024 * 1024;
const largestReason = 16 * 1024;
const shownLogLines = 200;
const encodedId = 'base64:';

/** Actions take ids as they are shown, so one that cannot be printed is encoded instead of cleaned. */
export function showId(id: string): string {
  return cleanName(id) === id && !id.startsWith(encodedId) ? id : encodedId + Buffer.from(id).toString('base64url');
}

export function storedId(shown: string): string {
  return shown.startsWith(encodedId) ? Buffer.from(shown.slice(encodedId.length), 'base64url').toString() : shown;
}

function tooLarge(bytes: number): string {
  return `(${formatBytes(bytes)}, too large to show)`;
}

export function describeFailure(bytes: number, reason: string): string {
  return bytes > largestReason ? tooLarge(bytes) : cleanText(reason, 2000);
}

/** The small fields of a job's hash. Times are on the clock of the process that wrote them. */
export type JobFields = {
  /** Null when there is no hash to read; `trouble` then says why. */
  readonly name: string | null;
  readonly trouble: string | null;
  readonly error: string | null;
  readonly attempts: number | null;
  readonly createdAt: number | null;
  readonly startedAt: number | null;
  readonly finishedAt: number | null;
};

const smallFields = ['name', 'atm', 'timestamp', 'processedOn', 'finishedOn'];

export async function readJob(client: RedisLink['client'], key: string): Promise<JobFields> {
  const reasonSize = known(await tryReply(client.hstrlen(key, 'failedReason'))) ?? 0;
  const wanted = reasonSize <= largestReason ? [...smallFields, 'failedReason'] : smallFields;
  const reply = await tryReply(client.hmget(key, ...wanted));
  const fields = known(reply) ?? [];
  const [name, made, created, started, finished, reason] = fields;
  const exists = reasonSize > 0 || fields.some((field) => field !== null);
  const trouble = reply instanceof Unreadable ? `(${reply.reason})` : '(job data is missing)';
  return {
    name: exists ? (asName(name) ?? '(no name)') : null,
    trouble: exists ? null : trouble,
    error: reasonSize > 0 ? describeFailure(reasonSize, reason ?? '') : null,
    attempts: exists ? (asAmount(made) ?? 0) : null,
    createdAt: asAmount(created),
    startedAt: asAmount(started),
    finishedAt: asAmount(finished),
  };
}

type Field = { readonly text: string; readonly whole: boolean };

async function readField(client: RedisLink['client'], key: string, name: string): Promise<Field | null> {
  const size = known(await tryReply(client.hstrlen(key, name)));
  if (!size) return null;
  if (size > largestField) return { text: tooLarge(size), whole: false };
  return { text: (await client.hget(key, name)) ?? '', whole: true };
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** `stacktrace` is a JSON array with one stack for each failed attempt. The last one is shown. */
export function parseBacktrace(text: string): string[] {
  const stacks = parseJson(text);
  const stack = Array.isArray(stacks) ? stacks.at(-1) : text;
  return typeof stack === 'string' ? cleanText(stack).split('\n') : [];
}

async function readLogLines(client: RedisLink['client'], key: string): Promise<string[]> {
  const total = known(await tryReply(client.llen(key))) ?? 0;
  const { items: lastFirst } = await readInPages(
    Math.min(total, shownLogLines),
    (first, last) => readFromEnd(client, key, first, last),
    (line) => cleanText(line, 2000),
  );
  const lines = lastFirst.reverse();
  return total > lines.length ? [`(${formatCount(total - lines.length)} earlier lines not shown)`, ...lines] : lines;
}

const factFields = {
  opts: 'Options',
  pb: 'Worker',
  progress: 'Progress',
  returnvalue: 'Return value',
  parentKey: 'Parent',
  ats: 'Attempts started',
  stc: 'Times stalled',
};

export async function readDetail(client: RedisLink['client'], key: string, job: JobSummary): Promise<JobDetail> {
  const facts = Object.entries(factFields).map(async ([name, label]) => {
    const field = await readField(client, key, name);
    return field ? [[label, cleanName(field.text, 2000)]] : [];
  });
  const [data, stacks, logs, ...found] = await Promise.all([
    readField(client, key, 'data'),
    readField(client, key, 'stacktrace'),
    readLogLines(client, `${key}:logs`),
    ...facts,
  ]);
  const notJson = data?.whole && parseJson(data.text) === undefined ? '(not JSON) ' : '';
  return {
    ...job,
    arguments: data && notJson + cleanText(data.text, maxTextLength),
    backtrace: stacks ? parseBacktrace(stacks.text) : [],
    logs,
    facts: Object.fromEntries(found.flat()),
  };
}
