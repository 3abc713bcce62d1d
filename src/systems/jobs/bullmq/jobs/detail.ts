import type { StoredDetail, StoredJob } from '../../../../model/job-controls.ts';
import type { Facts } from '../../../../model/observation.ts';
import { cleanName, cleanText } from '../../../../text/clean.ts';
import { formatCount, formatList } from '../../../../text/format.ts';
import { asName } from '../../../../text/wire.ts';
import { known, tryReply } from '../../../../transports/redis/replies.ts';
import { isStillThere, readMembers, toText } from '../../../kit/redis-members.ts';
import type { RedisLink } from '../../../redis/reader.ts';
import type { BullRef } from './queue.ts';
import { largestField, tooLarge } from './reading.ts';

const shownLogLines = 200;
const shownChildren = 10;

const factFields = {
  opts: 'Options',
  pb: 'Worker',
  progress: 'Progress',
  returnvalue: 'Return value',
  ats: 'Attempts started',
  stc: 'Times stalled',
};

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

async function readLogLines(link: RedisLink, key: string): Promise<string[]> {
  const total = known(await tryReply(link.client.llen(key))) ?? 0;
  const lines: string[] = [];
  const pages = total > 0 ? readMembers(link, { key, type: 'list', reversed: true }, { wanted: shownLogLines }) : [];
  for await (const { members } of pages) {
    for (const { bytes } of members) lines.unshift(cleanText(toText(bytes), 2000));
    if (lines.length >= shownLogLines) break;
  }
  const shown = lines.slice(-shownLogLines);
  return total > shown.length ? [`(${formatCount(total - shown.length)} earlier lines not shown)`, ...shown] : shown;
}

/** A job of a flow, by its key: "render (bull:video:17)". */
async function describeRelative({ client }: RedisLink, key: string): Promise<string> {
  const name = asName(known(await tryReply(client.hget(key, 'name'))));
  return `${name ?? 'removed'} (${cleanName(key)})`;
}

async function readFamily(link: RedisLink, key: string, parentKey: string | null): Promise<Facts> {
  const { client } = link;
  const fieldsOf = async (part: string): Promise<string[]> =>
    (await client.hscan(key + part, 0, 'COUNT', shownChildren))[1].filter((_, at) => at % 2 === 0);
  const kinds = {
    'Children unfinished': [
      () => client.scard(`${key}:dependencies`),
      () => client.srandmember(`${key}:dependencies`, shownChildren),
    ],
    'Children completed': [() => client.hlen(`${key}:processed`), () => fieldsOf(':processed')],
    'Children failed': [
      () => client.zcard(`${key}:unsuccessful`),
      () => client.zrange(`${key}:unsuccessful`, 0, String(shownChildren - 1)),
    ],
    'Children failed and ignored': [() => client.hlen(`${key}:failed`), () => fieldsOf(':failed')],
  } as const;
  const facts = Object.entries(kinds).map(async ([label, [count, some]]) => {
    const total = known(await tryReply(count()));
    if (!total) return [];
    const keys = (known(await tryReply(some())) ?? []).slice(0, shownChildren);
    const names = await Promise.all(keys.map((child) => describeRelative(link, child)));
    return [[label, `${formatCount(total)}: ${formatList(names, shownChildren)}${total > names.length ? ', …' : ''}`]];
  });
  const parent = parentKey === null ? [] : [['Parent', await describeRelative(link, parentKey)]];
  return Object.fromEntries([...parent, ...(await Promise.all(facts)).flat()]);
}

export async function readDetail(
  link: RedisLink,
  base: string,
  { ref }: StoredJob<BullRef>,
): Promise<StoredDetail | null> {
  const { client } = link;
  const key = base + ref.id;
  if (!(await isStillThere(link, ref))) return null;
  const facts = Object.entries(factFields).map(async ([name, label]) => {
    const field = await readField(client, key, name);
    return field ? [[label, cleanName(field.text, 2000)]] : [];
  });
  const [data, stacks, logs, family, ...found] = await Promise.all([
    readField(client, key, 'data'),
    readField(client, key, 'stacktrace'),
    readLogLines(link, `${key}:logs`),
    readFamily(link, key, ref.parentKey),
    ...facts,
  ]);
  const notJson = data?.whole && parseJson(data.text) === undefined ? '(not JSON) ' : '';
  return {
    arguments: data && notJson + data.text,
    backtrace: stacks ? parseBacktrace(stacks.text) : [],
    logs,
    facts: { ...Object.fromEntries(found.flat()), ...family },
  };
}
