import { HivetopError } from '../../../../errors.ts';
import type { PlannedWrite, Refusal } from '../../../../model/write.ts';
import { waitFor } from '../../../kit/wait-for.ts';
import type { Client } from '../client.ts';
import { figure, type Stats } from '../replies.ts';

/** Beanstalkd pauses only for a given time. */
const pauseDays = 365;
const pauseSec = pauseDays * 86_400;
const arrivalMs = { preview: 1000, pause: 10_000 };

/** A tube vanishes with its pause once it has no jobs and no clients, and workers let go of it whenever they like. */
function willLast(tube: string, stats: Stats | null): boolean {
  const kept = ['ready', 'delayed', 'buried'];
  return tube === 'default' || (stats !== null && kept.some((state) => figure(stats, `current-jobs-${state}`) > 0));
}

async function setPause(client: Client, tube: string, seconds: number): Promise<Stats | null> {
  const [, stats] = await Promise.all([client.send(`pause-tube ${tube} ${seconds}`), client.stats('tube', tube)]);
  return stats;
}

export async function pause(client: Client, tube: string): Promise<PlannedWrite | Refusal> {
  const empty = `${tube} has no waiting job, and Beanstalkd forgets the pause of an empty tube; pause it once it has one`;
  const before = await client.stats('tube', tube);
  const isInUse = async (): Promise<boolean> => {
    const stats = await client.stats('tube', tube);
    return (
      willLast(tube, stats) ||
      (stats !== null && figure(stats, 'total-jobs') > (before ? figure(before, 'total-jobs') : 0))
    );
  };
  if (!(await waitFor(isInUse, { timeoutMs: arrivalMs.preview }))) return { refusal: empty };
  return {
    effects: [
      `Pause ${tube} for up to ${pauseDays} days, or until the server restarts. It still takes new jobs, and reserved jobs run on.`,
    ],
    async apply(signal) {
      // Where the workers keep up, the pause holds from the next job that comes.
      const holds = async (): Promise<boolean> => {
        const stats = await setPause(client, tube, pauseSec);
        return stats?.get('pause') === String(pauseSec) && willLast(tube, stats);
      };
      if (await waitFor(holds, { timeoutMs: arrivalMs.pause, signal })) return `${tube} is paused.`;
      await setPause(client, tube, 0);
      throw new HivetopError(`not paused: ${empty}`);
    },
  };
}

export async function resume(client: Client, tube: string): Promise<PlannedWrite> {
  return {
    effects: [`Resume ${tube}: workers can reserve its jobs again.`],
    async apply() {
      const stats = await setPause(client, tube, 0);
      if (stats && figure(stats, 'pause') !== 0) throw new HivetopError(`somebody else has paused ${tube} again`);
      return `${tube} is not paused.`;
    },
  };
}
