import { unique } from '../../../collections.ts';
import type { Controls } from '../../../model/controls.ts';
import type { Observation, SystemInfo } from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatList, plural } from '../../../text/format.ts';
import type { Fields } from '../../../text/wire.ts';
import { sleep } from '../../../time.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { Backlog } from './backlog.ts';
import { Bindings } from './bindings.ts';
import { celeryControls } from './control/controls.ts';
import { Mailbox } from './control/mailbox.ts';
import { Survey } from './control/survey.ts';
import { Suspensions } from './control/suspensions.ts';
import { HeldCounter } from './held.ts';
import { systemIdStart } from './keys.ts';
import { eventsOff, observeQueue, observeWorker, type View } from './observation.ts';
import { Roster } from './roster.ts';
import { Subscription } from './subscription.ts';
import { type FailureStream, TaskEvents } from './task-events.ts';
import { serviceOf, type Worker } from './worker.ts';

/** Workers send a heartbeat every 2 s, unless told otherwise. */
const firstHeartbeatsMs = 2400;
/** How long a check waits for workers that are registered, while none has been heard. */
const rareHeartbeatMs = 12_000;
/** After a poll this slow the server may have been frozen, and its workers with it. */
const stalledPollMs = 2500;
/** A worker says hello only once its application has loaded. */
const startLagMs = 300_000;

const askThem = 'add ?inspect=true to the URL to have them asked';

/** Everything under one key prefix. */
export class Installation {
  readonly id: string;
  readonly controls: Controls;
  readonly #system: SystemInfo;
  readonly #bindings: Bindings;
  readonly #backlog: Backlog;
  readonly #held: HeldCounter;
  readonly #roster: Roster;
  readonly #tasks: TaskEvents;
  readonly #subscription: Subscription;
  readonly #mailbox: Mailbox;
  readonly #survey: Survey;
  readonly #suspensions: Suspensions;
  /** No client but ours is subscribed to anything, so no worker is running. */
  #isDeserted = false;
  #hasToldOfEvents = false;
  #polls = 0;

  constructor(
    private readonly link: RedisLink,
    private readonly prefix: string,
    workers: Map<string, Worker>,
    private readonly stream: FailureStream,
  ) {
    this.id = systemIdStart + prefix;
    this.#system = { id: this.id, name: 'Celery', role: 'jobs', processMatch: { startLagMs, command: 'celery' } };
    const bindings = new Bindings(link, prefix);
    const roster = new Roster(workers, link.machine);
    const mailbox = new Mailbox(link, prefix, bindings);
    const survey = new Survey(mailbox, roster, link);
    const suspensions = new Suspensions(link, prefix);
    [this.#bindings, this.#roster, this.#mailbox, this.#survey, this.#suspensions] = [
      bindings,
      roster,
      mailbox,
      survey,
      suspensions,
    ];
    this.#backlog = new Backlog(link, prefix);
    this.#held = new HeldCounter(link, prefix, bindings);
    this.#tasks = new TaskEvents(roster, stream);
    this.#subscription = new Subscription(link, prefix, (event, now) => this.#take(event, now));
    this.controls = celeryControls({ link, prefix, bindings, roster, mailbox, survey, suspensions });
  }

  async poll(): Promise<Observation> {
    const { link } = this;
    const [bindings, roster, subscription] = [this.#bindings, this.#roster, this.#subscription];
    // A command that waits for the first heartbeats polls again at once.
    if (link.once && this.#polls > 0 && this.#isListeningForWorkers) await sleep(300);
    const began = Date.now();
    const [isNew] = await Promise.all([subscription.keepOpen(), bindings.read(), this.#suspensions.read()]);
    if (isNew) this.#startOver();
    await Promise.all([
      this.#backlog.read(this.#queueNames(), bindings.separator),
      link.needs !== 'jobs' && link.needs !== 'workers' && this.#held.refresh(),
      this.#survey.keepUp(),
      this.#lookForListeners(),
    ]);
    if (Date.now() - began > stalledPollMs) roster.listensSince = Date.now();
    if (roster.listening.some((worker) => roster.silenceOf(worker, Date.now()) !== null || worker.periodMs === null))
      await subscription.confirm();
    await roster.judge(subscription.since === null ? this.#survey.completedAt : subscription.confirmedAt);
    await this.#suspensions.forgetDeparted(roster.present);
    this.#polls++;
    return this.#observe();
  }

  close(): void {
    this.#subscription.close();
    this.#mailbox.close();
  }

  #take(event: Fields, now: number): void {
    const { type } = event;
    if (typeof type !== 'string') return;
    if (type.startsWith('task-')) this.#tasks.take(event, now);
    else if (type.startsWith('worker-')) {
      this.#roster.takeHeartbeat(event, now);
      if (type !== 'worker-heartbeat') this.#bindings.wake();
    }
  }

  #startOver(): void {
    this.#roster.listensSince = Date.now();
    for (const worker of this.#roster.present) worker.forgetEvents();
    if (this.#polls > 0) this.stream.follower()?.notice('Celery: its events were cut off, so failures may be missing');
  }

  /** The workers themselves have said who they all are. */
  get #hasAskedAll(): boolean {
    return this.#survey.completedAt >= this.#survey.answersSince;
  }

  get #isListeningForWorkers(): boolean {
    const { since } = this.#subscription;
    return since !== null && Date.now() - since < firstHeartbeatsMs && !this.#isDeserted && !this.#hasAskedAll;
  }

  /** Each worker subscribes to a pattern, for its mailbox. */
  async #lookForListeners(): Promise<void> {
    const isInDoubt = this.#roster.present.length === 0 && (this.#bindings.nodes.length > 0 || this.#polls === 0);
    const patterns = isInDoubt ? known(await tryReply(this.link.client.pubsub('NUMPAT'))) : null;
    this.#isDeserted = patterns !== null && Number(patterns) <= (this.#subscription.since === null ? 0 : 1);
  }

  /**
   * The services that have a mailbox, and no worker that was ever heard. Where one was, the other names of that service
   * are of workers that were killed.
   */
  #unheardServices(): string[] {
    if (this.#isDeserted || this.#hasAskedAll) return [];
    const heard = this.#roster.services;
    return unique(this.#bindings.nodes.map(serviceOf)).filter((service) => !heard.has(service));
  }

  #queueNames(): string[] {
    const answered = this.#roster.present.flatMap(({ answers }) => answers?.queues ?? []);
    return unique([...this.#bindings.queues, ...answered, ...(this.#held.byQueue?.keys() ?? [])]).filter(Boolean);
  }

  #observe(): Observation {
    const { link, prefix } = this;
    const [roster, held, survey, subscription] = [this.#roster, this.#held, this.#survey, this.#subscription];
    const [present, queues, unheard] = [roster.present, this.#queueNames(), this.#unheardServices()];
    const isListening = this.#isListeningForWorkers;
    const isDeaf = subscription.since === null && !this.#hasAskedAll && !this.#isDeserted;
    const view: View = {
      roster,
      suspensions: this.#suspensions,
      answersSince: survey.answersSince,
      soleQueue: this.#bindings.isComplete && queues.length === 1 ? (queues[0] ?? null) : null,
      hasAllWorkers: !isListening && !isDeaf && unheard.length === 0 && !roster.isCut,
    };
    const withoutEvents = present.filter(({ sendsEvents }) => sendsEvents === false);
    const whyUnheard = isDeaf
      ? `their heartbeats cannot be heard: ${subscription.refusal}`
      : `no heartbeat has come from them, so they were killed or run --without-heartbeat; ${askThem}`;
    const awaited = present.filter(
      ({ rates, periodMs, offlineAt }) => rates.jobs === null && periodMs !== null && offlineAt === null,
    );
    const isAnyAwaited =
      unheard.length > 0 && present.length === 0 && Date.now() - (subscription.since ?? 0) < rareHeartbeatMs;
    const readsHeld = link.needs !== 'jobs' && link.needs !== 'workers';
    if (withoutEvents.length > 0) this.#tellOfEvents();
    const notices = [
      isDeaf
        ? `workers are unknown, as ${whyUnheard}`
        : !isListening && unheard.length > 0 && `the workers of ${formatList(unheard)} are unknown: ${whyUnheard}`,
      link.inspect && survey.failure && `workers cannot be asked: ${survey.failure}`,
      held.refusal && `cannot count held and scheduled tasks: ${held.refusal}`,
      ...unique(queues.flatMap((queue) => this.#backlog.of(queue)?.refusal ?? [])).map(
        (why) => `cannot count waiting tasks: ${why}`,
      ),
      subscription.unreadable > 0 && `${plural(subscription.unreadable, 'event')} could not be read; only JSON is`,
      roster.isCut && 'there are too many workers to show them all',
    ];
    return {
      system: this.#system,
      workers: present.map((worker) => observeWorker(worker, view)),
      services: present.length > 0 || isListening ? [] : unheard.map((name) => ({ name, workerCount: null })),
      queues: queues.map((queue) => observeQueue(queue, present, view, this.#backlog, held)),
      jobClasses: subscription.since === null ? [] : this.#tasks.classes(withoutEvents.length > 0),
      bounds: view.hasAllWorkers ? undefined : { workers: 'atLeast' },
      unknown: {
        ...(!view.hasAllWorkers && { workers: isListening ? 'their first heartbeats are awaited' : whyUnheard }),
        errorsPerSec:
          withoutEvents.length > 0 ? eventsOff : 'they are counted from task events, and too few have come yet',
        loadPercent: present.some(({ answers }) => answers?.pool?.kind === 'solo')
          ? 'a solo pool reports only between its tasks'
          : `only workers know the size of their pools; ${askThem}`,
        notificationsPerSec: 'Celery has no notifications.',
        cpuPercent: "Celery reports no CPU. Run hivetop on the worker's machine, or add its keeper as a source.",
        memoryBytes: "Celery reports no memory. Run hivetop on the worker's machine, or add its keeper as a source.",
        logs: 'Celery stores no failures. With task events on, new ones show here. For full logs, add the keeper of the workers as a source.',
      },
      pending: pendingOf(
        isListening && link.needs !== 'jobs' && { kind: 'search', activity: "listening for Celery's workers" },
        readsHeld && held.isPending && { kind: 'search', activity: 'reading the tasks that workers hold' },
        isAnyAwaited && { kind: 'workers', timeoutMs: rareHeartbeatMs },
        awaited.length > 0 && {
          kind: 'rates',
          timeoutMs: 3000 + 2 * Math.min(rareHeartbeatMs, Math.max(...awaited.map(({ periodMs }) => periodMs ?? 0))),
        },
      ),
      notices: notices.filter(Boolean).map((text) => `Celery${prefix && ` (${cleanName(prefix)})`}: ${text}.`),
      facts: {
        ...(prefix && { 'Key prefix': cleanName(prefix) }),
        ...(withoutEvents.length > 0 && {
          'Task events': `off for ${plural(withoutEvents.length, 'worker')}; the action enable-events turns them on`,
        }),
      },
    };
  }

  #tellOfEvents(): void {
    const follower = this.stream.follower();
    if (follower && !this.#hasToldOfEvents) follower.notice(`Celery: failures are not seen, as ${eventsOff}`);
    this.#hasToldOfEvents ||= follower !== null;
  }
}
