import { pause as pause5 } from 'bullmq5/dist/esm/scripts/pause-7.js';
import { promote as promote5 } from 'bullmq5/dist/esm/scripts/promote-9.js';
import { removeJob as remove5 } from 'bullmq5/dist/esm/scripts/removeJob-2.js';
import { reprocessJob as retry5 } from 'bullmq5/dist/esm/scripts/reprocessJob-8.js';
import { pause as pause6 } from 'bullmq6/dist/esm/scripts/pause-7.js';
import { promote as promote6 } from 'bullmq6/dist/esm/scripts/promote-9.js';
import { removeJob as remove6 } from 'bullmq6/dist/esm/scripts/removeJob-2.js';
import { reprocessJob as retry6 } from 'bullmq6/dist/esm/scripts/reprocessJob-9.js';
import { defineScript } from '../../../../transports/redis/replies.ts';
import { defineDeletion } from '../../../kit/job-deletion.ts';
import { restoreOnce } from '../../../kit/receipts.ts';

/*
 * Writes are BullMQ's own scripts, which keep flows, markers and events right, each behind a check in the same
 * atomic step. The library's methods have no such check: its `remove` also takes a job that somebody has just
 * retried, and version 5's `pause` renames one list onto another that may hold jobs.
 */

type LibraryScript = { readonly content: string };

/** `base` is Lua for the start of the queue's keys. `isSix` says which version's way of pausing holds for it now. */
function queueAt(base: string): string {
  return `
local base = ${base}
local function keys(...)
  local names = {...}
  for at, part in ipairs(names) do names[at] = base .. part end
  return names
end
local paused = redis.call('HEXISTS', base .. 'meta', 'paused') == 1
local isSix = string.find(redis.call('HGET', base .. 'meta', 'version') or '', '^bullmq:6%.') ~= nil
-- In a paused queue a job must join the others. A second list would be overwritten when version 5 resumes.
if paused and redis.call('EXISTS', base .. 'paused') == 1 then isSix = false
elseif paused and redis.call('EXISTS', base .. 'wait') == 1 then isSix = true end
-- A script that fails halfway is not undone, so the keys it will write are first checked by reading them.
redis.call('LLEN', base .. 'wait')
redis.call('LLEN', base .. 'paused')
redis.call('LLEN', base .. 'active')
redis.call('ZCARD', base .. 'prioritized')
redis.call('ZCARD', base .. 'marker')
redis.call('XLEN', base .. 'events')
`;
}

function library(five: LibraryScript, six: LibraryScript): string {
  return `
local function five(KEYS, ARGV)
${five.content}
end
local function six(KEYS, ARGV)
${six.content}
end`;
}

/** The arguments are the base, a job's id, and its score in `set`, which changes if it comes there anew. */
function onJobIn(set: string): string {
  return `${queueAt('ARGV[1]')}
local id = ARGV[2]
local job = base .. id
if redis.call('ZSCORE', base .. '${set}', id) ~= ARGV[3] then return 0 end
if redis.call('TYPE', job).ok ~= 'hash' then return -1 end`;
}

/**
 * Gives 1, 0 for a job that has changed, or less for one that cannot run. The library would run a parent that its
 * child has failed at once, with no results, so such a parent goes back to waiting for its children.
 */
export const retryJob = defineScript(`${library(retry5, retry6)}${onJobIn('failed')}
local failedChildren = redis.call('ZRANGE', job .. ':unsuccessful', 0, -1)
for _, child in ipairs(failedChildren) do
  if redis.call('HEXISTS', child, 'failedReason') == 0 then return -2 end
end
if #failedChildren == 0 and redis.call('EXISTS', job .. ':dependencies') == 0 then
  local lifo = string.find(redis.call('HGET', job, 'opts') or '', '"lifo":true', 1, true)
  local args = {id, lifo and 'RPUSH' or 'LPUSH', 'failedReason', 'failed', '0', '0'}
  if isSix then return six(keys(id, 'events', 'failed', 'wait', 'meta', 'active', 'marker', 'prioritized', 'pc'), args) end
  return five(keys(id, 'events', 'failed', 'wait', 'meta', 'paused', 'active', 'marker'), args)
end
for _, child in ipairs(failedChildren) do redis.call('SADD', job .. ':dependencies', child) end
redis.call('DEL', job .. ':unsuccessful')
redis.call('HDEL', job, 'finishedOn', 'processedOn', 'failedReason', 'defa')
local parent = redis.call('HGET', job, 'parentKey')
if parent and redis.call('ZREM', parent .. ':unsuccessful', job) + redis.call('HDEL', parent .. ':failed', job) > 0 then
  redis.call('SADD', parent .. ':dependencies', job)
end
redis.call('ZADD', base .. 'waiting-children', ARGV[3], id)
redis.call('XADD', base .. 'events', '*', 'event', 'waiting-children', 'jobId', id, 'prev', 'failed')
return redis.call('ZREM', base .. 'failed', id)`);

/** Gives what `retryJob` gives. */
export const promoteJob = defineScript(`${library(promote5, promote6)}${onJobIn('delayed')}
local names = keys('delayed', 'wait', 'paused', 'meta', 'prioritized', 'active', 'pc', 'events', 'marker')
return (isSix and six or five)(names, {base, id}) == 0 and 1 or -1`);

/** A job's children are left alone. `check` is the job's creation time and attempts, as they were read. */
export const deleteScripts = defineDeletion(`${library(remove5, remove6)}${queueAt('ARGV[2]')}
local function accepts(id, check)
  local fields = redis.pcall('HMGET', base .. id, 'timestamp', 'atm', 'rjk')
  if (fields[1] or '') .. ' ' .. (fields[2] or '') ~= check then return 0 end
  local due = fields[3] and redis.call('ZSCORE', base .. 'repeat', fields[3])
  if due and id == 'repeat:' .. fields[3] .. ':' .. due then return -1 end
  return redis.call('EXISTS', base .. id .. ':lock') == 0 or -1
end
local function cleanUp(id)
  if redis.call('TYPE', base .. id).ok ~= 'hash' then return end
  -- The library searches every list for a job that it finds in no sorted set, so it is shown one.
  local isList = KEYS[1] == base .. 'wait' or KEYS[1] == base .. 'paused'
  redis.call('ZADD', isList and base .. 'prioritized' or KEYS[1], 0, id)
  local remove = isSix and six or five
  remove(keys(id, 'repeat'), {id, '0', base})
end`);

/**
 * After the receipt come the base, the id, the key that it was in, its score, and whether a parent waited for it.
 * The rest are the commands that write its own keys, each led by its number of words. Gives -1 if the id is taken.
 */
export const restoreJob = defineScript(
  restoreOnce(`${queueAt('ARGV[4]')}
local id, part = ARGV[5], ARGV[6]
if redis.call('EXISTS', base .. id) == 1 then return -1 end
local at = 9
while at < #ARGV do
  redis.call(unpack(ARGV, at + 1, at + ARGV[at]))
  at = at + ARGV[at] + 1
end
if part == 'wait' or part == 'paused' then redis.call('LPUSH', base .. (paused and not isSix and 'paused' or 'wait'), id)
else redis.call('ZADD', base .. part, ARGV[7], id) end
if part == 'delayed' then
  local soonest = redis.call('ZRANGE', base .. 'delayed', 0, 0, 'WITHSCORES')[2]
  redis.call('ZADD', base .. 'marker', math.floor(soonest / 4096), '1')
elseif part ~= 'failed' then
  if not paused then redis.call('ZADD', base .. 'marker', 0, '0') end
  redis.call('XADD', base .. 'events', '*', 'event', 'waiting', 'jobId', id)
end
local parent = ARGV[8] == '1' and redis.call('HGET', base .. id, 'parentKey')
if parent and redis.call('EXISTS', parent .. ':dependencies') == 1 then
  redis.call('SADD', parent .. ':dependencies', base .. id)
end`),
);

/** Gives 'stranded', and does nothing, while an earlier pause has left jobs behind. */
export const pauseQueue = defineScript(`${library(pause5, pause6)}${queueAt('ARGV[1]')}
if paused then return 0 end
if redis.call('EXISTS', base .. 'paused') == 1 then return 'stranded' end
return (isSix and six or five)(keys('wait', 'paused', 'meta', 'prioritized', 'events', 'delayed', 'marker'), {'paused', '1'})`);

/** Always version 6, which merges the two lists. Gives how many jobs are left for another call. */
export const resumeQueue = defineScript(`${library({ content: '' }, pause6)}${queueAt('ARGV[1]')}
return six(keys('paused', 'wait', 'meta', 'prioritized', 'events', 'delayed', 'marker'), {'resumed', paused and '1' or '0'})`);
