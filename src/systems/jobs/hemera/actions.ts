import { HivetopError } from '../../../errors.ts';
import type { PlannedWrite, Refusal } from '../../../model/write.ts';
import { plural } from '../../../text/format.ts';
import { asName } from '../../../text/wire.ts';
import { allForks, type Family, newestLeaf } from './family.ts';
import { describeForks, type Forks, killRefusal, lostRequests } from './forks.ts';

const surveyMs = 8000;

function listing(service: string, family: Family): string {
  return `Now ${describeForks(service, family)}.`;
}

/** A request that timed out may still have forked, so it is never sent again. */
async function addFork(forks: Forks, service: string, family: Family, signal: AbortSignal): Promise<void> {
  let refusal = 'no instance of it got the request';
  for await (const answer of forks.plugin.answers(family.name, 'scaleUp', signal)) {
    if (answer.outcome === 'refused') refusal = asName(answer.result.msg) ?? 'it gave no reason';
    else if (answer.outcome !== 'elsewhere') return void (await forks.confirmStart(service, family, answer, signal));
  }
  throw new HivetopError(`the plugin did not scale ${service} up: ${refusal}`);
}

/** The plugin's own scaleDown picks blindly, and may take a fork whose forks then have no parent to stop them. */
async function removeFork(forks: Forks, service: string, family: Family, signal: AbortSignal): Promise<void> {
  const pid = newestLeaf(family);
  if (pid === undefined) throw new HivetopError(`${service} has no fork left, and the plugin cannot stop a parent`);
  await forks.kill(service, family, pid, signal);
}

function scaleTo(forks: Forks, service: string, family: Family, from: number, count: number): PlannedWrite {
  const grows = count > from;
  return {
    effects: [
      `${grows ? 'Fork' : 'Kill'} ${plural(Math.abs(count - from), 'instance')} of ${service}, from ${from} to ${count}.`,
      listing(service, family),
    ],
    ...(!grows && { downtime: lostRequests }),
    async apply(signal, progress) {
      // Bounded by the preview, so forks that keep dying are not started for ever.
      for (let steps = Math.abs(count - from); ; steps--) {
        const running = (await forks.instancesOf(service)).length;
        if (running === count) return `${service} has ${plural(count, 'instance')}.`;
        if (steps === 0 || grows !== count > running) {
          throw new HivetopError(
            `${service} has ${plural(running, 'instance')}, not ${count}: others came or went meanwhile`,
          );
        }
        progress(`${plural(running, 'instance')} running`);
        await (grows ? addFork : removeFork)(forks, service, await forks.familyNow(service, signal), signal);
      }
    },
  };
}

/** `down` ends the forks of the one instance that gets it, and reports success even when it had none. */
async function askDown(forks: Forks, family: Family, signal: AbortSignal): Promise<void> {
  const owners = new Set([...family.forksOf].filter(([, pids]) => pids.length > 0).map(([id]) => id));
  for await (const { outcome, by } of forks.plugin.answers(family.name, 'down', signal)) {
    if (outcome === 'silent' || (outcome === 'done' && by !== null && owners.delete(by) && owners.size === 0)) return;
  }
}

function hasNestedForks(forks: Forks, family: Family): boolean {
  const forkRoles = forks.forkRoles(family);
  return [...family.forksOf].some(([id, pids]) => pids.length > 0 && forkRoles.get(id)?.role !== 'parent');
}

function scaleToParents(forks: Forks, service: string, planned: Family, from: number): PlannedWrite {
  const parents = from - allForks(planned).length;
  const stay = `${plural(parents, 'instance')} that the plugin did not fork and cannot stop`;
  return {
    effects: [`Take down all ${plural(from - parents, 'fork')} of ${service}.`, listing(service, planned)],
    warnings: [`${service} keeps ${stay}.`],
    downtime: lostRequests,
    async apply(signal) {
      let family = await forks.familyNow(service, signal);
      while (hasNestedForks(forks, family)) {
        await removeFork(forks, service, family, signal);
        family = await forks.familyNow(service, signal);
      }
      if (allForks(family).length > 0) await askDown(forks, family, signal);
      if (!(await forks.watch(service, signal, (now) => now.length <= parents || undefined))) {
        const running = (await forks.instancesOf(service)).length;
        throw new HivetopError(`${service} still has ${plural(running, 'instance')} after down, not ${parents}`);
      }
      return `All forks of ${service} have left. It keeps ${stay}.`;
    },
  };
}

export async function planScale(forks: Forks, service: string, count: number): Promise<PlannedWrite | Refusal> {
  const family = await forks.family(service, AbortSignal.timeout(surveyMs));
  if ('refusal' in family) return family;
  const from = (await forks.instancesOf(service)).length;
  const parents = from - allForks(family).length;
  if (count === 0 && parents < from) return scaleToParents(forks, service, family, from);
  if (count < parents) {
    return { refusal: `${service} has ${plural(parents, 'instance')} that the plugin did not fork and cannot stop` };
  }
  if (count !== from) return scaleTo(forks, service, family, from, count);
  const same = `${service} already has ${plural(count, 'instance')}.`;
  return { effects: [same, listing(service, family)], apply: async () => same };
}

export function orphanWarning(pids: readonly number[]): string {
  return `a fork that outlives the fork that started it keeps serving, beyond the plugin's reach: ${pids.join(', ')}`;
}

export async function planKill(forks: Forks, service: string, pid: number): Promise<PlannedWrite | Refusal> {
  const planned = await forks.family(service, AbortSignal.timeout(surveyMs));
  if ('refusal' in planned) return planned;
  const refusal = killRefusal(service, planned, pid);
  if (refusal) return refusal;
  const [id = ''] =
    [...forks.forkRoles(planned)].find(([, forkRole]) => forkRole.role === 'fork' && forkRole.pid === pid) ?? [];
  const orphans = planned.forksOf.get(id) ?? [];
  return {
    effects: [`Kill the fork ${pid} of ${service}. Nothing starts another.`],
    warnings: orphans.length > 0 ? [orphanWarning(orphans)] : [],
    downtime: lostRequests,
    async apply(signal) {
      await forks.killExactly(service, await forks.familyNow(service, signal), pid, signal);
      return `Pid ${pid} has left. ${service} has ${plural((await forks.instancesOf(service)).length, 'instance')}.`;
    },
  };
}
