import { inBatches } from '../../collections.ts';
import { defineScript, known, tryReply, Unreadable } from '../../transports/redis/replies.ts';
import { type Member, type RedisAccess, toText } from './redis-members.ts';

/** Field names, each with the most bytes that are read of it, or 0 for no limit. */
export type WantedFields = readonly (readonly [name: string, largest: number])[];

/** In the order asked for. A field that is too large gives its size instead. */
export type FieldValues = readonly (string | number | null)[];

/** A script takes Redis about two milliseconds. Below `leastJobs`, plain commands are as quick. */
const perScript = { leastJobs: 100, jobs: 250, bytes: 1024 * 1024 };

/** Only reads. Gives the values of as many hashes as fit, and false for a key that cannot be read. */
const readMany = defineScript(`
local base, count, call = ARGV[1], tonumber(ARGV[2]), redis.pcall
local limits, rows, bytes = {}, {}, 0
for field = 1, count do limits[field] = tonumber(ARGV[2 + count + field]) end
for at = 3 + 2 * count, #ARGV do
  local row = call('HMGET', base .. ARGV[at], unpack(ARGV, 3, 2 + count))
  for field = 1, count do
    local size = row[field] and #row[field] or 0
    bytes = bytes + size
    if limits[field] > 0 and size > limits[field] then row[field] = size end
  end
  rows[#rows + 1] = not row.err and row
  if bytes > ${perScript.bytes} then break end
end
return rows`);

async function readOne({ client }: RedisAccess, key: string, fields: WantedFields): Promise<FieldValues | Unreadable> {
  const sizeIfLarge = async ([name, largest]: WantedFields[number]): Promise<number | null> => {
    const size = largest > 0 ? (known(await tryReply(client.hstrlen(key, name))) ?? 0) : 0;
    return size > largest ? size : null;
  };
  const sizes = await Promise.all(fields.map(sizeIfLarge));
  const names = fields.flatMap(([name], at) => (sizes[at] === null ? name : []));
  const reply = await tryReply(client.hmget(key, ...names));
  return reply instanceof Unreadable
    ? reply
    : fields.map(([name], at) => sizes[at] ?? reply[names.indexOf(name)] ?? null);
}

/**
 * Reads some fields of each member's hash, `<base><id>`. Many are read by a script, as commands for each take several
 * times as long. Plain commands read whatever that leaves, which is all of them where this user may run no script.
 */
export async function readHashFields(
  access: RedisAccess,
  base: string,
  members: readonly Member[],
  fields: WantedFields,
): Promise<(FieldValues | Unreadable)[]> {
  const lead = [base, fields.length, ...fields.map(([name]) => name), ...fields.map(([, largest]) => largest)];
  async function readBatch(batch: readonly Member[]): Promise<(FieldValues | Unreadable)[]> {
    const ids = batch.map(({ bytes }) => toText(bytes));
    const reply =
      ids.length >= perScript.leastJobs &&
      known(await tryReply(readMany(access.client, [batch[0]?.of.key ?? ''], [...lead, ...ids])));
    const rows = (reply || []) as readonly (FieldValues | null)[];
    return Promise.all(ids.map((id, at) => rows[at] || readOne(access, base + id, fields)));
  }
  return (await Promise.all(inBatches(members, perScript.jobs).map(readBatch))).flat();
}
