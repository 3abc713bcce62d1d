import type { Controls } from '../../../../model/controls.ts';
import { redisLeases } from '../../../../transports/redis/leases.ts';
import { jobControls } from '../jobs/controls.ts';
import { planPause, planQuiet, planResume, planUnquiet } from './consumers.ts';
import { planEvents } from './event-switch.ts';
import { planResize } from './pool-size.ts';
import type { Remote } from './remote.ts';
import { restartSteps } from './restart.ts';

/** A preview that is planned again, as its number is changed, asks no more often than this. */
const prepareEveryMs = 1000;

export function celeryControls(remote: Remote): Controls {
  const { link, prefix, bindings, roster, survey } = remote;
  const leases = redisLeases(link.client, `${prefix}hivetop:lease:`);
  // Another operator may see this prefix alone, and so call the service by its bare name.
  const bare = (service: string): string => service.slice(service.startsWith(prefix) ? prefix.length : 0);
  return {
    prepare: () => survey.runEvery(prepareEveryMs),
    restart: (worker) => restartSteps(remote, worker),
    leases: {
      take: (service, holder) => leases.take(bare(service), holder),
      release: (service, holder) => leases.release(bare(service), holder),
    },
    poolSize: ({ id }) => roster.find(id)?.answers?.pool?.size ?? null,
    workerActions: {
      quiet: (worker) => planQuiet(remote, worker),
      resume: (worker) => planUnquiet(remote, worker),
      grow: (worker, by) => planResize(remote, worker, by),
      shrink: (worker, by) => planResize(remote, worker, -by),
      'enable-events': (worker) => planEvents(remote, worker, true),
      'disable-events': (worker) => planEvents(remote, worker, false),
    },
    jobs: {
      ...jobControls(link, prefix, bindings, roster),
      pause: (queue) => planPause(remote, queue),
      resume: (queue) => planResume(remote, queue),
    },
  };
}
