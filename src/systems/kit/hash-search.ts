import type { JobRead } from '../../model/job-controls.ts';
import { defineScript, tryReply, Unreadable } from '../../transports/redis/replies.ts';
import { type Member, type RedisAccess, toText } from './redis-members.ts';

/** Each job is the hash `<base><id>`. `fields` names its fields. */
export type JobHashes = {
  readonly base: string;
  readonly fields: Readonly<Record<'name' | 'error' | 'arguments', string>>;
};

/** A script takes Redis about two milliseconds. */
const perScript = { jobs: 1000, bytes: 1024 * 1024 };

/** Only reads. Gives how many of the ids it has looked at, and then the places of those that hold the text. */
const findText = defineScript(`
local base, text, count = ARGV[1], ARGV[2], tonumber(ARGV[3])
local call, find, lower, hasLetters = redis.pcall, string.find, string.lower, string.find(text, '%a')
local found, bytes = {0}, 0
for at = 4 + count, #ARGV do
  for field = 4, 3 + count do
    local value = call('HGET', base .. ARGV[at], ARGV[field])
    if type(value) == 'string' then
      bytes = bytes + #value
      if find(hasLetters and lower(value) or value, text, 1, true) then found[#found + 1] = at - 4 - count end
    end
  end
  found[1] = at - 3 - count
  if bytes > ${perScript.bytes} then break end
end
return found`);

/**
 * Each job is a key of its own, and a command for each would take several times as long as looking on the server.
 * Gives the members that may match, or null where this user may run no script.
 */
export async function passingHint(
  { client }: RedisAccess,
  hashes: JobHashes,
  members: readonly Member[],
  { regex, fields }: NonNullable<JobRead['hint']>,
): Promise<Member[] | null> {
  const names = fields.flatMap((field) => (field === 'id' ? [] : [hashes.fields[field]]));
  const passed = new Set(fields.includes('id') ? members.filter(({ bytes }) => regex.test(bytes)) : []);
  async function look(from: number): Promise<boolean> {
    for (let left = members.slice(from, from + perScript.jobs); left.length > 0; ) {
      const values = [
        hashes.base,
        regex.source.toLowerCase(),
        names.length,
        ...names,
        ...left.map(({ bytes }) => toText(bytes)),
      ];
      const reply = await tryReply(findText(client, [left[0]?.of.key ?? ''], values));
      if (reply instanceof Unreadable) return false;
      const [count, ...places] = reply as number[];
      for (const place of places) passed.add(left[place] as Member);
      left = left.slice(count);
    }
    return true;
  }
  const starts = Array.from({ length: Math.ceil(members.length / perScript.jobs) }, (_, at) => at * perScript.jobs);
  const mayLook = (await Promise.all(starts.map(look))).every(Boolean);
  return mayLook ? [...passed].sort((a, b) => a.position - b.position) : null;
}
