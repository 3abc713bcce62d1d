import { getOrAdd } from '../../collections.ts';
import type { Outcome } from '../../model/job-controls.ts';
import { defineScript, type Script } from '../../transports/redis/replies.ts';
import { type JobKey, type Member, type RedisAccess, readMembers, sizeOf, toBuffer } from './redis-members.ts';

/*
 * LREM searches the whole list for each job. So a script looks only at a window of the list, overwrites the chosen
 * jobs in it with one mark, and removes all marks with a single LREM from the nearer end. No worker ever sees a mark.
 */

/**
 * `system` is Lua that defines `accepts(member, check)`, which gives true or an outcome's code, and
 * `removed(member, number)`. KEYS[1] is the list, and ARGV from 6 on holds three values for each job.
 */
export function defineRemoval(system: string): Script {
  return defineScript(`${system}
local list, first, last, reversed = KEYS[1], tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5] == '1'
local window = redis.call('LRANGE', list, reversed and -last - 1 or first, reversed and -first - 1 or last)
local wanted, results, marked = {}, {}, {}
for at = 6, #ARGV, 3 do
  wanted[ARGV[at]] = wanted[ARGV[at]] or {}
  table.insert(wanted[ARGV[at]], at)
  results[(at - 3) / 3] = {-1, 0}
end
-- A server that is out of memory lets a script write only after a write that needs none.
redis.pcall('LTRIM', list, 0, -1)
for offset = #window - 1, 0, -1 do
  local member = window[reversed and #window - offset or offset + 1]
  local at = wanted[member] and table.remove(wanted[member], 1)
  if at then
    local verdict = accepts(member, ARGV[at + 2])
    results[(at - 3) / 3] = {first + offset, verdict == true and 1 or verdict}
    if verdict == true then table.insert(marked, {reversed and -first - offset - 1 or first + offset, at}) end
  end
end
if #marked == 0 then return results end
local mark = 'hivetop: deleted'
for _, job in ipairs(marked) do redis.call('LSET', list, job[1], mark) end
local isNearStart = first + last < redis.call('LLEN', list)
local reply = redis.pcall('LREM', list, isNearStart == reversed and -#marked or #marked, mark)
for _, job in ipairs(marked) do
  if type(reply) == 'table' then redis.call('LSET', list, job[1], ARGV[job[2]])
  else removed(ARGV[job[2]], ARGV[job[2] + 1]) end
end
return type(reply) == 'table' and reply or results`);
}

/** `number` is the job's in the undo file, and `check` goes to `accepts`. */
export type Removal = { readonly member: Member; readonly number: number; readonly check?: string };

const windowBytes = 256 * 1024;
const largestWindow = 1200;
/** LREM walks from the nearer end, whatever it removes. Deep in a long list a script takes more jobs, to walk less often. */
const jobsPerScript = { nearEnd: 100, deep: 250 };
const deepPlace = 30_000;
const mostSearches = 6;

/** Removes chosen jobs from one list while workers and producers go on using it. The rest keep their order. */
export class ListRemoval {
  /** Where each job that is still to be removed was last seen. Those that have gone are left out. */
  #positions: Map<Member, number>;
  /** How far the list has moved since. */
  #drift = 0;
  readonly #memberBytes: number;

  constructor(
    private readonly access: RedisAccess,
    private readonly of: JobKey,
    members: readonly Member[],
    private readonly script: Script,
  ) {
    this.#positions = new Map(members.map((member) => [member, member.position]));
    this.#memberBytes = 16 + members.reduce((sum, { bytes }) => sum + bytes.length, 0) / members.length;
  }

  /**
   * Give the jobs last first, so that no removal moves those that are yet to come. `own` are the script's first
   * two arguments. Gives 1 for each job removed, 0 for one that has gone, or the code that `accepts` gave.
   */
  async remove(batch: readonly Removal[], own: readonly [string, string]): Promise<(number | Outcome)[]> {
    const results = new Map<Removal, number>();
    const isOpen = (job: Removal): boolean => this.#positions.has(job.member);
    for (let searches = 0; ; searches++) {
      const span = Math.max(2, Math.min(largestWindow, Math.floor(windowBytes / this.#memberBytes)));
      const slack = Math.ceil(span / 12) << searches;
      const windows = this.#intoWindows(batch.filter(isOpen), span, await sizeOf(this.access, this.of));
      await Promise.all(windows.map((jobs) => this.#removeWindow(jobs, slack, own, results)));
      if (!batch.some(isOpen) || searches === mostSearches) break;
      await this.#search();
    }
    return batch.map((job) => results.get(job) ?? (isOpen(job) ? { left: 'the queue moves too fast' } : 0));
  }

  #placeOf({ member }: Removal): number {
    return Math.max(0, (this.#positions.get(member) ?? 0) + this.#drift);
  }

  #intoWindows(jobs: readonly Removal[], span: number, length: number): Removal[][] {
    const windows: Removal[][] = [];
    let [top, room] = [0, 0];
    for (const job of jobs.toSorted((a, b) => this.#placeOf(b) - this.#placeOf(a))) {
      const place = this.#placeOf(job);
      if (room < 1 || top - place >= span) {
        const isDeep = Math.min(place, length - place) > deepPlace;
        [top, room] = [place, isDeep ? jobsPerScript.deep : jobsPerScript.nearEnd];
        windows.push([]);
      }
      windows.at(-1)?.push(job);
      room--;
    }
    return windows;
  }

  async #removeWindow(
    jobs: readonly Removal[],
    slack: number,
    own: readonly string[],
    results: Map<Removal, number>,
  ): Promise<void> {
    const places = jobs.map((job) => this.#placeOf(job));
    const range = [Math.max(0, Math.min(...places) - slack), Math.max(...places) + slack, this.of.reversed ? 1 : 0];
    const values = jobs.flatMap(({ member, number, check }) => [toBuffer(member.bytes), number, check ?? '']);
    const replies = (await this.script(this.access.client, [this.of.key], [...own, ...range, ...values])) as number[][];
    for (const [at, job] of jobs.entries()) {
      const [place = -1, code = 0] = replies[at] ?? [];
      if (place < 0) continue;
      this.#drift = place - (this.#positions.get(job.member) ?? 0);
      this.#positions.delete(job.member);
      results.set(job, code);
    }
  }

  /** Reads the list anew, to see where the jobs are now and which have gone. */
  async #search(): Promise<void> {
    const sought = new Map<string, Member[]>();
    for (const member of [...this.#positions.keys()].reverse()) getOrAdd(sought, member.bytes, () => []).push(member);
    const positions = new Map<Member, number>();
    for await (const { members } of readMembers(this.access, this.of, { keeps: (bytes) => sought.has(bytes) })) {
      for (const { bytes, position } of members) {
        const member = sought.get(bytes)?.pop();
        if (member) positions.set(member, position);
      }
      if (positions.size === this.#positions.size) break;
    }
    this.#positions = positions;
    this.#drift = 0;
  }
}
