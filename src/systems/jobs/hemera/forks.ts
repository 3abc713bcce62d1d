import { HivetopError } from '../../../errors.ts';
import type { Refusal } from '../../../model/write.ts';
import { formatList } from '../../../text/format.ts';
import { waitFor } from '../../kit/wait-for.ts';
import { type Answer, type Controlplane, isPid } from './controlplane.ts';
import { allForks, type Family, type ForkRole, forkRoles } from './family.ts';
import { type Instance, membership } from './instances.ts';
import { LeftoverForks } from './leftover-forks.ts';
import type { LocalPids } from './local-pids.ts';
import type { Monitor } from './monitor.ts';

const confirmMs = 15_000;
/** A connection's time on our clock is late by the monitor's reply. */
const clockSlackMs = 1000;

export type Started = { readonly id: string; readonly pid: number | null };

export type Replaced = Pick<Instance, 'id' | 'service'>;

export const lostRequests = 'the controlplane plugin does not drain: requests in flight will be lost';

/** Adds and removes forks. The plugin's replies can be wrong, so only the instances on the monitor port count. */
export class Forks {
  readonly leftovers = new LeftoverForks();

  constructor(
    readonly plugin: Controlplane,
    private readonly monitor: Monitor,
    private readonly localPids: LocalPids,
    /** The pids of the forks that we started, by instance id. */
    private readonly startedPids: Map<string, number>,
  ) {}

  async instancesOf(service: string): Promise<Instance[]> {
    const all = await this.monitor.instances();
    this.localPids.update(all);
    return all.filter((instance) => instance.service === service);
  }

  async family(service: string, signal: AbortSignal): Promise<Family | Refusal> {
    let instances = await this.instancesOf(service);
    for (let tries = 0; tries < 5; tries++) {
      const family = await this.plugin.survey(instances, signal);
      const before = membership(instances);
      instances = await this.instancesOf(service);
      if (membership(instances) !== before) continue;
      return 'refusal' in family ? { refusal: `${service}: ${family.refusal}` } : family;
    }
    return { refusal: `the instances of ${service} keep coming and going` };
  }

  /** For use once a change is under way. */
  async familyNow(service: string, signal: AbortSignal): Promise<Family> {
    const family = await this.family(service, signal);
    if ('refusal' in family) throw new HivetopError(family.refusal);
    return family;
  }

  forkRoles(family: Family): Map<string, ForkRole> {
    // In a container a fork has another pid than it has here.
    const listed = new Set(allForks(family));
    const local = [...this.localPids.pids].filter(([, pid]) => listed.has(pid));
    return forkRoles(family, new Map([...this.startedPids, ...local]));
  }

  /** Counts until `look` gives something. Undefined when time is up. */
  watch<T>(
    service: string,
    signal: AbortSignal,
    look: (now: Instance[]) => T | undefined,
    timeoutMs: number = confirmMs,
  ): Promise<T | undefined> {
    return waitFor(async () => look(await this.instancesOf(service)), { timeoutMs, signal });
  }

  /** Waits for the instance that a `scaleUp` should have brought. */
  async confirmStart(service: string, before: Family, answer: Answer, signal: AbortSignal): Promise<Started> {
    const pid = isPid(answer.result.pid) ? answer.result.pid : null;
    const isNew = ({ id }: Instance): boolean => !before.instances.some((old) => old.id === id);
    const look = (now: Instance[]): Instance | undefined => {
      const fresh = now.filter(isNew);
      const ours = fresh.find(({ id }) => this.localPids.pids.get(id) === pid) ?? fresh.at(-1);
      if (ours && pid !== null && fresh.length === 1) this.startedPids.set(ours.id, pid);
      return ours;
    };
    // Waiting for a reply that never came has already given it the time to connect.
    const found = await this.watch(service, signal, look, answer.outcome === 'silent' ? 0 : confirmMs);
    if (found) return { id: found.id, pid };
    const said = pid === null ? 'did not answer scaleUp' : `reported the new pid ${pid}`;
    throw new HivetopError(
      `the plugin ${said}, and no new instance of ${service} came up; look at the output of its parent`,
    );
  }

  /**
   * Whichever instance gets `scaleUp` becomes the parent, so a fork from any other than `wanted` is killed
   * as it boots, and the request is sent again. Null when they have all reached their limit.
   */
  async startUnder(
    { id, service }: Replaced,
    wanted: ReadonlySet<string>,
    signal: AbortSignal,
  ): Promise<Started | null> {
    if (wanted.size === 0) return null;
    const before = await this.familyNow(service, signal);
    const expect = this.leftovers.begin(id, before.instances.length);
    expect(confirmMs);
    const started = await this.#scaleUpUnder(service, before, wanted, signal, () => expect(confirmMs));
    expect(started ? clockSlackMs : 0);
    return started;
  }

  async #scaleUpUnder(
    service: string,
    before: Family,
    wanted: ReadonlySet<string>,
    signal: AbortSignal,
    onFork: () => void,
  ): Promise<Started | null> {
    const withRoom = new Set(wanted);
    for await (const answer of this.plugin.answers(before.name, 'scaleUp', signal)) {
      if (answer.outcome === 'refused' && withRoom.delete(answer.by ?? '') && withRoom.size === 0) return null;
      if (answer.outcome === 'refused' || answer.outcome === 'elsewhere') continue;
      onFork();
      const { pid } = answer.result;
      if (isPid(pid) && !wanted.has(answer.by ?? '')) {
        const family = await this.familyNow(service, signal);
        const isPlaced = [...wanted].some((id) => family.forksOf.get(id)?.includes(pid));
        if (!isPlaced && !killRefusal(service, family, pid)) {
          await this.#askToKill(family, pid, signal);
          // It may have got as far as connecting, and must not be taken for the next one.
          await this.watch(service, signal, (now) => now.length <= before.instances.length || undefined, 1000);
          continue;
        }
      }
      return this.confirmStart(service, before, answer, signal);
    }
    throw new HivetopError(`no request to scale up reached the parent of ${service}`);
  }

  /** Only the fork's own parent acts on this, so it is safe to repeat. */
  async #askToKill(family: Family, pid: number, signal: AbortSignal): Promise<void> {
    let silences = 0;
    for await (const { outcome } of this.plugin.answers(family.name, 'killByPid', signal, pid)) {
      if (outcome === 'done' || (outcome === 'silent' && ++silences === 3)) return;
    }
  }

  /** Gives the instances that left. */
  async kill(service: string, family: Family, pid: number, signal: AbortSignal): Promise<Instance[]> {
    await this.#askToKill(family, pid, signal);
    const left = await this.watch(service, signal, (now) => {
      const gone = family.instances.filter((old) => !now.some(({ id }) => id === old.id));
      return gone.length > 0 ? gone : undefined;
    });
    if (!left) throw new HivetopError(`pid ${pid} was told to exit, but no instance of ${service} has left`);
    return left;
  }

  /** As `kill`, where no other fork will do. */
  async killExactly(service: string, family: Family, pid: number, signal: AbortSignal): Promise<void> {
    const refusal = killRefusal(service, family, pid);
    if (refusal) throw new HivetopError(refusal.refusal);
    await this.kill(service, family, pid, signal);
  }
}

/** Why a pid cannot safely be killed, if it cannot. */
export function killRefusal(service: string, family: Family, pid: number): Refusal | null {
  const forks = allForks(family);
  const matches = forks.filter((fork) => fork === pid).length;
  if (matches === 1) return null;
  if (matches > 1)
    return {
      refusal: `${matches} forks of ${service} on different hosts have the pid ${pid}, and the plugin could kill any of them`,
    };
  return {
    refusal: `the plugin can kill only its own forks, and pid ${pid} is not one; ${describeForks(service, family)}`,
  };
}

export function describeForks(service: string, family: Family): string {
  const forks = allForks(family);
  return forks.length > 0
    ? `the forks of ${service} are ${formatList(forks.map(String), 32)}`
    : `${service} has no forks`;
}
