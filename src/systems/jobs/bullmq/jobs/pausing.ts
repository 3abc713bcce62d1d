import { HivetopError } from '../../../../errors.ts';
import type { PlannedWrite, Refusal } from '../../../../model/write.ts';
import { cleanName } from '../../../../text/clean.ts';
import { formatCount } from '../../../../text/format.ts';
import { known } from '../../../../transports/redis/replies.ts';
import { readCounts, readMeta } from '../counts.ts';
import type { BullQueue } from './queue.ts';
import { pauseQueue, resumeQueue } from './scripts.ts';

/** Another prefix may have a queue of the same name that the scan has not met yet. */
function fullName({ label, keys }: BullQueue): string {
  return `${label} (prefix ${cleanName(keys.prefix)})`;
}

/** Judges a pause or a resume by what the queue says afterwards. */
async function confirm(queue: BullQueue, paused: boolean): Promise<string> {
  const { link, keys, label } = queue;
  queue.wake();
  const [meta, { waiting }] = await Promise.all([readMeta(link.client, keys), readCounts(link.client, keys)]);
  if (known(meta)?.paused !== paused)
    throw new HivetopError(`somebody else has ${paused ? 'resumed' : 'paused'} ${label} again`);
  return `${label} is ${paused ? 'paused' : 'running'}, with ${formatCount(waiting)} waiting`;
}

export async function pause(queue: BullQueue): Promise<PlannedWrite | Refusal> {
  const { link, keys, label, meta, counts } = queue;
  const stranded = `${label} has jobs left in its paused list, which a pause could overwrite; resume it first`;
  if (meta.paused) return { refusal: `${label} is already paused` };
  if (counts?.sizes.paused) return { refusal: stranded };
  if (meta.version === null) {
    return { refusal: `${label} does not say which BullMQ keeps it, and a pause by the wrong version can lose jobs` };
  }
  return {
    effects: [
      `Pause ${fullName(queue)} for all workers, until it is resumed. Running jobs finish, and new ones can be added.`,
    ],
    warnings: ['If BullMQ 5 and 6 both use this queue, resume it with hivetop or 6: a resume by 5 can lose jobs.'],
    async apply() {
      const result = await pauseQueue(link.client, [`${keys.base}meta`], [keys.base]);
      if (result === 'stranded') throw new HivetopError(stranded);
      return confirm(queue, true);
    },
  };
}

export async function resume(queue: BullQueue): Promise<PlannedWrite | Refusal> {
  const { link, keys, label, meta, counts } = queue;
  if (!meta.paused && !counts?.sizes.paused) return { refusal: `${label} is not paused` };
  return {
    effects: [`Resume ${fullName(queue)}, with ${formatCount(counts?.waiting ?? null)} waiting.`],
    async apply(signal) {
      while (await resumeQueue(link.client, [`${keys.base}meta`], [keys.base])) signal.throwIfAborted();
      return confirm(queue, false);
    },
  };
}
