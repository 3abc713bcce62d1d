import { pause as pause5 } from 'bullmq5/dist/esm/scripts/pause-7.js';
import { removeJob as remove5 } from 'bullmq5/dist/esm/scripts/removeJob-2.js';
import { reprocessJob as retry5 } from 'bullmq5/dist/esm/scripts/reprocessJob-8.js';
import { pause as pause6 } from 'bullmq6/dist/esm/scripts/pause-7.js';
import { removeJob as remove6 } from 'bullmq6/dist/esm/scripts/removeJob-2.js';
import { reprocessJob as retry6 } from 'bullmq6/dist/esm/scripts/reprocessJob-9.js';
import { defineScript, type Script } from '../../../transports/redis/replies.ts';

/*
 * Writes are BullMQ's own scripts, which keep flows, markers and events right, each behind a check in the same
 * atomic step. The library's methods have no such check: its `remove` also takes a job that somebody has just
 * retried, and version 5's `pause` renames one list onto another that may hold jobs.
 *
 * Each script takes the queue's `meta` key, and the start of its other keys as the first argument.
 */
function guarded(five: { content: string }, six: { content: string }, body: string): Script {
  return defineScript(`
local function five(KEYS, ARGV)
${five.content}
end
local function six(KEYS, ARGV)
${six.content}
end
local base = ARGV[1]
local function keys(...)
  local names = {...}
  for at, part in ipairs(names) do names[at] = base .. part end
  return names
end
local paused = redis.call('HEXISTS', KEYS[1], 'paused') == 1
local isSix = string.find(redis.call('HGET', KEYS[1], 'version') or '', '^bullmq:6%.') ~= nil
-- In a paused queue a job must join the others. A second list would be overwritten when version 5 resumes.
if paused and redis.call('EXISTS', base .. 'paused') == 1 then isSix = false
elseif paused and redis.call('EXISTS', base .. 'wait') == 1 then isSix = true end
${body}`);
}

/** The second and third arguments are a job's id and its score in `failed`, which changes if it fails anew. */
const stillFailed = `
local id = ARGV[2]
if tonumber(redis.call('ZSCORE', base .. 'failed', id) or '') ~= tonumber(ARGV[3]) then return 'moved' end`;

/** A script that fails halfway is not undone, so the keys it will write are first checked by reading them. */
const writable = `
redis.call('LLEN', base .. 'wait')
redis.call('LLEN', base .. 'paused')
redis.call('LLEN', base .. 'active')
redis.call('ZCARD', base .. 'prioritized')
redis.call('ZCARD', base .. 'marker')
redis.call('XLEN', base .. 'events')`;

/** Gives 1, 'moved', or a code of the library's when it would not. */
export const retryJob = guarded(
  retry5,
  retry6,
  `${stillFailed}${writable}
if redis.call('TYPE', base .. id).ok ~= 'hash' then return -1 end
local lifo = string.find(redis.call('HGET', base .. id, 'opts') or '', '"lifo":true', 1, true)
local args = {id, lifo and 'RPUSH' or 'LPUSH', 'failedReason', 'failed', '0', '0'}
if isSix then return six(keys(id, 'events', 'failed', 'wait', 'meta', 'active', 'marker', 'prioritized', 'pc'), args) end
return five(keys(id, 'events', 'failed', 'wait', 'meta', 'paused', 'active', 'marker'), args)`,
);

/** As `retryJob`. A job's children are left alone. */
export const deleteJob = guarded(
  remove5,
  remove6,
  `${stillFailed}${writable}
if redis.call('TYPE', base .. id).ok ~= 'hash' then return redis.call('ZREM', base .. 'failed', id) end
return (isSix and six or five)(keys(id, 'repeat'), {id, '0', base})`,
);

/** Gives 'stranded', and does nothing, while an earlier pause has left jobs behind. */
export const pauseQueue = guarded(
  pause5,
  pause6,
  `if paused then return 0 end${writable}
if redis.call('EXISTS', base .. 'paused') == 1 then return 'stranded' end
return (isSix and six or five)(keys('wait', 'paused', 'meta', 'prioritized', 'events', 'delayed', 'marker'), {'paused', '1'})`,
);

/** Always version 6, which merges the two lists. Gives how many jobs are left for another call. */
export const resumeQueue = guarded(
  { content: '' },
  pause6,
  `${writable}
return six(keys('paused', 'wait', 'meta', 'prioritized', 'events', 'delayed', 'marker'), {'resumed', paused and '1' or '0'})`,
);
