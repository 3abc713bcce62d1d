import { constants } from 'node:os';
import type { HeldOutput } from '../../model/process.ts';
import { ProcessList } from '../process-list.ts';
import type { ProcessStat } from '../process-table.ts';
import { catches, ignores, sendSignal } from '../signals.ts';
import { findHolders, type JobHolder, type StopOptions, withoutHelpers } from './plan.ts';
import { holdsNoJob } from './wrappers.ts';

/** A process of a tree that is being stopped. */
type Member = {
  readonly pid: number;
  readonly birth: number;
  /** It has had its signal. */
  signalled?: boolean;
  /** It has been told to take no new job, and gets its signal once it holds none. */
  quieted?: boolean;
  /** It finishes one job and leaves, and any signal would cut that job. */
  spared?: boolean;
  /** It is due its signal as soon as it no longer ignores it. */
  due?: boolean;
  /** Its parent had the signal, and may have passed it on. Says whether it caught the signal at that time. */
  caughtUnderParent?: boolean;
};

/** Plain JSON, so that a keeper can store it and a later hivetop can carry on without signalling anyone twice. */
export type StopProgress = {
  readonly members: readonly Member[];
  /** Process groups that members lead or led. They find the children whose parent has gone. */
  readonly groups: readonly number[];
  /** When the tree was last seen. */
  readonly at: number;
};

export type StopStatus = {
  /** Every process of the tree that is still alive. The stop is over when there is none. */
  readonly left: readonly ProcessStat[];
  /** Those of them that may still hold a job. */
  readonly holders: readonly JobHolder[];
};

type Send = (pid: number, signal: number) => unknown;

/** Once the workers have gone, a script has this long to tidy up and a `tee` to write out its last lines. */
const wrapperGraceMs = 2000;
/** A child whose parent has left may have had the signal from it. It gets ours only if it stays this long. */
const orphanGraceMs = 5000;
/** Start times are rounded, and a fork takes a moment. */
const slackMs = 3000;

const { SIGCONT, SIGKILL, SIGTERM } = constants.signals;

/**
 * Stops a keeper's process and all that it has started. Those that hold jobs get the stop signal first, once each.
 * Wrappers and whatever carries the output are left alone until then, and most of them end by themselves.
 */
export class TreeStop {
  #members = new Map<number, Member>();
  #groups: Set<number>;
  #seenAt: number;
  /** When a process that had its signal was last seen. Null before the first signal. */
  #drainingAt: number | null = null;
  #loops: readonly ProcessStat[] = [];
  /** A child that its parent starts just as the signal comes is spared too. */
  #sparesChildren = false;
  #output: { readonly held: HeldOutput; readonly root: number } | undefined;

  /** `pid` may have gone already: what is left of its process group is stopped then. */
  constructor(
    private pid: number | null,
    private readonly options: StopOptions,
    earlier?: StopProgress,
  ) {
    this.#groups = new Set(earlier?.groups ?? (pid ? [pid] : []));
    this.#seenAt = earlier?.at ?? Date.now();
    if (!earlier) return;
    this.pid = null;
    this.#members = new Map(earlier.members.map((member) => [member.pid, { ...member }]));
    if (earlier.members.some((member) => member.signalled || member.due)) this.#drainingAt = performance.now();
  }

  get progress(): StopProgress {
    const members = Array.from(this.#members.values(), (member) => ({ ...member }));
    return { members, groups: [...this.#groups], at: this.#seenAt };
  }

  /** Follows the tree, and sends nothing. */
  look(processes = new ProcessList()): StopStatus {
    const left = this.#findMembers(processes);
    const tops = left.filter((stat) => !this.#members.has(stat.parent));
    const workers = withoutHelpers(processes, tops);
    const found = (workers.length > 0 ? workers : tops).flatMap((stat) => findHolders(processes, stat, this.options));
    // One that has had its signal stays the holder, though it may have taken its handler down since.
    const draining = left.filter(({ pid }) => this.#members.get(pid)?.signalled);
    const covered = new Set(
      draining.flatMap((stat) => [stat, ...processes.descendantsOf(stat.pid)]).map(({ pid }) => pid),
    );
    const { signal } = this.options;
    const holders = [
      ...draining.map(
        (stat): JobHolder => ({ stat, command: processes.table.command(stat.pid), signal, effect: 'unknown' }),
      ),
      ...found.filter(({ stat }) => !covered.has(stat.pid)),
    ];
    return { left, holders };
  }

  /** Follows the tree, and sends the signals that are due. Call it about every 100 ms until nothing is left. */
  step(processes = new ProcessList(), send: Send = sendSignal): StopStatus {
    const status = this.look(processes);
    if (this.options.keeperClosesOutput) this.#holdOutput(processes, status.left);
    const now = performance.now();
    const isFirst = this.#drainingAt === null;
    const isDraining = [...this.#members.values()].some(
      (member) => member.signalled || member.quieted || member.spared,
    );
    if (isFirst || isDraining) this.#drainingAt = now;
    const quietMs = now - (this.#drainingAt ?? now);
    const loops = isDraining ? [] : this.#loops.filter((stat) => this.#members.get(stat.pid)?.birth === stat.birth);
    // Ended before its next round, or while the worker of that round is still booting.
    for (const { pid } of loops) send(pid, SIGTERM);
    if (!isDraining) this.#loops = [];

    for (const holder of status.holders) {
      const member = this.#members.get(holder.stat.pid);
      if (!member || member.signalled || loops.some(({ pid }) => pid === member.pid)) continue;
      if (this.#sparesChildren && !holder.drain && !this.#members.has(holder.stat.parent)) member.spared = true;
      if (member.spared || this.#members.get(holder.stat.parent)?.spared) continue;
      if (member.caughtUnderParent && !catches(holder.stat, this.options.signal) && holder.stat.signals) {
        // Its handler is gone, so it has had the signal, and another would end it in mid-job.
        member.signalled = true;
        continue;
      }
      const graceMs = member.caughtUnderParent ? orphanGraceMs : wrapperGraceMs;
      member.due ||= isFirst || loops.length > 0 || quietMs >= graceMs;
      if (member.due) this.#signal(processes, holder, member, send);
    }
    return status;
  }

  /** Makes the next step signal the holders again. For those that were booting, and so may have dropped the signal. */
  repeat(processes = new ProcessList()): void {
    for (const member of this.#members.values()) {
      const stat = member.signalled && processes.find(member.pid);
      // One that has taken its handler down did get the signal.
      if (stat && catches(stat, this.options.signal)) Object.assign(member, { signalled: false, due: true });
    }
  }

  kill(processes = new ProcessList(), send: Send = sendSignal): void {
    for (const { pid } of this.#findMembers(processes)) send(pid, SIGKILL);
  }

  #holdOutput({ table }: ProcessList, left: readonly ProcessStat[]): void {
    const root = left[0]?.pid;
    if (root === undefined) this.#output?.held.close();
    else if (left.length > 1) this.#output ??= { held: table.holdOutput(root), root };
    if (this.#output && !this.#members.has(this.#output.root)) this.#output.held.discard();
  }

  #signal(processes: ProcessList, holder: JobHolder, member: Member, send: Send): void {
    const { stat, signal, looping, drain } = holder;
    const { table } = processes;
    // One that is quiet and idle already gets only its stop signal: two signals at once crash Sidekiq 6.4.
    if (drain?.quiet && !drain.quiet.doneTitle.test(holder.command)) {
      const quiet = constants.signals[`SIG${drain.quiet.signal}`];
      // Without a handler it is still booting, and that signal would suspend it.
      if (!member.quieted && (!stat.signals || catches(stat, quiet))) {
        member.quieted = true;
        send(stat.pid, quiet);
      }
      if (member.quieted && stat.suspended) send(stat.pid, SIGCONT);
      if (member.quieted) return;
    }
    // One that ignores the signal while it boots gets it afterwards. Shells make background commands ignore INT for good.
    const sent = ignores(stat, signal) && member.caughtUnderParent !== undefined ? SIGTERM : signal;
    if (ignores(stat, sent)) return;
    member.signalled = true;
    this.#sparesChildren ||= drain?.childFinishes === true;
    if (looping) this.#loops = [...this.#loops, looping];
    for (const child of processes.descendantsOf(stat.pid)) {
      const below = this.#members.get(child.pid);
      if (!below) continue;
      below.caughtUnderParent = catches(child, this.options.signal) || !child.signals;
      // A child with no handler that was started long after its parent's boot is running one job.
      const isOneJob = !below.caughtUnderParent && table.startedAt(child) - table.startedAt(stat) > slackMs;
      const mayFinish = isOneJob && holder.effect !== 'dies' && !holdsNoJob(table.command(child.pid));
      if (drain?.childFinishes || mayFinish) below.spared = true;
    }
    send(stat.pid, sent);
    if (stat.suspended) send(stat.pid, SIGCONT);
  }

  #findMembers(processes: ProcessList): ProcessStat[] {
    const root = this.pid === null ? null : processes.find(this.pid);
    const known = [...this.#members.values()].flatMap(({ pid, birth }) => {
      const stat = processes.find(pid);
      return stat?.birth === birth ? [stat] : [];
    });
    const grouped = [...this.#groups].flatMap((group) => {
      const members = processes.table.hasGroup(group) ? processes.inGroup(group) : [];
      // A group of later processes only has been given the same number anew.
      return members.some((stat) => processes.table.startedAt(stat) < this.#seenAt + slackMs) ? members : [];
    });
    const found = new Map<number, ProcessStat>();
    for (const top of [...(root ? [root] : []), ...known, ...grouped]) {
      if (!found.has(top.pid)) for (const stat of [top, ...processes.descendantsOf(top.pid)]) found.set(stat.pid, stat);
    }
    const before = this.#members;
    this.#members = new Map();
    for (const stat of found.values()) {
      const { pid, birth } = stat;
      this.#members.set(pid, before.get(pid)?.birth === birth ? (before.get(pid) as Member) : { pid, birth });
      if (stat.group === pid) this.#groups.add(pid);
    }
    this.pid = null;
    if (found.size > 0) this.#seenAt = Date.now();
    return [...found.values()];
  }
}
