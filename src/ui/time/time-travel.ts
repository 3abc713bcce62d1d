import { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { describeError } from '../../errors.ts';
import { historyMs } from '../../fleet/history.ts';
import type { Snapshot } from '../../fleet/snapshot.ts';
import { parseTimeIn } from '../../recording/replay.ts';
import { openTimeline } from '../../recording/timeline.ts';
import type { PastFleet, Timeline, TimeRange } from '../../recording/timeline-types.ts';
import { formatDuration, formatTime } from '../../text/format.ts';
import type { Handlers } from '../keys.ts';
import { Field } from '../text/field.ts';
import type { Screen } from '../view.ts';
import { askToExport } from './export.ts';
import type { PastBar } from './past-bar.ts';
import { periodsMs, stepOf } from './periods.ts';
import { Present } from './present.ts';
import { withHistory } from './trends.ts';

/** A step reads few log entries, so that a held key keeps up. The rest are read once the keys are at rest. */
const pastEntries = { atOnce: 2000, atRest: 100_000, restMs: 400 };

/** Gives a warning, where there is something to say. */
type Move = (range: TimeRange) => string | null;

/** Which time the screen shows, and over how long a period: the present, or any moment that was seen or recorded. */
export class TimeTravel {
  /** The fleet as it is shown. */
  fleet!: ViewSnapshot;
  readonly #timeline: Timeline;
  readonly #present: Present;
  #past: PastFleet | null = null;
  /** The user's choice of period. */
  #zoomMs: number | null = null;
  #toldProblem: string | null = null;
  #logTimer: NodeJS.Timeout | undefined;

  /** `rolling` gives the services that this process is restarting. `onMove` is called when another time is shown. */
  constructor(
    private readonly screen: Screen,
    private readonly rolling: () => readonly string[],
    private readonly onMove: () => void,
  ) {
    const timeline = openTimeline(screen.session, screen.logs.live);
    this.#timeline = timeline;
    this.#present = new Present(screen.session, timeline);
    this.update();
    if (timeline.openAt === null) return;
    const knownMs = Math.min(historyMs, timeline.openAt - (timeline.range()?.from ?? 0));
    this.#show(
      timeline.openAt,
      periodsMs.find((period) => period >= knownMs),
    );
  }

  /** Set while an earlier time is shown. */
  get past(): PastBar | null {
    if (!this.#past) return null;
    const { time, gap } = this.#past;
    const present = this.#timeline.isLive ? this.screen.session.fleet.snapshot : null;
    return { time, gap, stepMs: stepOf(this.fleet.periodMs), present };
  }

  /** Takes in a live snapshot, unless the past is shown. */
  update(snapshot: Snapshot = this.screen.session.fleet.snapshot): void {
    if (!this.#past) this.fleet = this.#present.view(snapshot, this.#zoomMs, this.rolling());
  }

  /** Says, once, that the context's recording cannot be read. */
  tellProblem(): void {
    const { problem } = this.#timeline;
    if (problem === this.#toldProblem) return;
    this.#toldProblem = problem;
    this.screen.say(`The context's recording cannot be shown: ${problem}`, 'warning');
  }

  /** A recording has no present, and stays where it is. */
  toPresent(): void {
    if (!this.#past || !this.#timeline.isLive) return;
    clearTimeout(this.#logTimer);
    this.#past = null;
    this.screen.logs.show(null);
    this.onMove();
    this.update();
  }

  handlers(): Handlers {
    const isPast = this.#past !== null;
    const { periodMs, now } = this.fleet;
    const key = (move: Move) => (): void => this.#try(move);
    const step = (ms: number): (() => void) => key((range) => this.#step(ms, range));
    const backHint = isPast ? (this.#timeline.isLive ? 'now' : 'end') : '';
    return {
      stepBack: step(-stepOf(periodMs)),
      stepForward: isPast && step(stepOf(periodMs)),
      jumpBack: step(-periodMs),
      jumpForward: isPast && step(periodMs),
      previousFinding: { hint: isPast ? 'previous finding' : '', run: key(() => this.#toFinding(-1)) },
      nextFinding: isPast && key(() => this.#toFinding(1)),
      zoomOut: key(() => this.#zoom(1)),
      zoomIn: key(() => this.#zoom(-1)),
      goToTime: () => this.#askTime(),
      now: (isPast || this.#zoomMs !== null) && { hint: backHint, run: key((range) => this.#reset(range)) },
      export: () => askToExport(this.screen, this.#timeline, { from: now - periodMs, to: now }),
    };
  }

  close(): void {
    clearTimeout(this.#logTimer);
    this.#timeline.close();
  }

  /** A recording is read as the keys are pressed, and may be damaged anywhere. */
  #try(move: Move): void {
    try {
      const range = this.#timeline.range();
      const warning = range ? move(range) : 'Nothing has been seen yet.';
      if (warning) this.screen.say(warning, 'warning');
    } catch (error) {
      this.screen.say(describeError(error), 'bad');
    }
  }

  #show(time: number, periodMs = this.fleet.periodMs): void {
    const past = this.#timeline.at(time, periodMs);
    if (!past) return;
    if (past.time !== this.#past?.time) {
      this.#showLogs(past.time);
      this.onMove();
    }
    const { snapshot, events, thresholds } = past;
    const history = withHistory(past, this.screen.session.fleet.history);
    const openedAt = this.#timeline.range()?.from;
    this.#past = past;
    this.fleet = new ViewSnapshot(snapshot, { history, periodMs, openedAt, pastTime: past.time, events, thresholds });
  }

  #showLogs(time: number): void {
    const entries = this.#timeline.logs(time, pastEntries.atOnce);
    this.screen.logs.show(entries);
    clearTimeout(this.#logTimer);
    if (entries.length < pastEntries.atOnce) return;
    const readMore: Move = () => {
      this.screen.logs.show(this.#timeline.logs(time, pastEntries.atRest));
      this.screen.refresh();
      return null;
    };
    this.#logTimer = setTimeout(() => this.#try(readMore), pastEntries.restMs).unref();
  }

  #reset(range: TimeRange): null {
    this.#zoomMs = null;
    this.#goTo(range.to + 1, range);
    this.update();
    return null;
  }

  /** A time outside what is known gives its nearest end. */
  #goTo(time: number, { from, to }: TimeRange): string | null {
    const { problem, isLive } = this.#timeline;
    if (time > to && isLive) {
      this.toPresent();
      return null;
    }
    this.#show(Math.min(to, Math.max(from, time)));
    if (time >= from) return time > to ? 'The recording ends here.' : null;
    const when = formatTime(from, Date.now());
    if (problem) return `Nothing before ${when} can be shown: ${problem}`;
    if (!isLive || this.screen.session.settings.recording !== null) return `The recording begins at ${when}.`;
    return `hivetop was opened at ${when}. What came before is in the charts, the logs, the findings (i) and the events (7).`;
  }

  /** A step past the last stored moment means the present, but one who types a time must hear why it is not shown. */
  #goToTyped(time: number, range: TimeRange): string | null {
    if (time <= range.to || !this.#timeline.isLive) return this.#goTo(time, range);
    if (time > Date.now()) {
      this.toPresent();
      return 'That time has not come yet. This is the present.';
    }
    this.#show(range.to);
    return 'This is the last moment that is stored. 0 shows the present.';
  }

  /** It does not stop in a gap, but goes on to the far side. */
  #step(ms: number, range: TimeRange): string | null {
    const [from, direction] = [this.fleet.now, ms > 0 ? 1 : -1] as const;
    // A large fleet is stored seldom, so its latest frame may be older than a step.
    const nearest = this.#past ? this.#timeline.step(from, direction) : range.to;
    // Frames may be further apart than a step.
    const time = nearest === null ? from + ms : (direction > 0 ? Math.max : Math.min)(from + ms, nearest);
    const warning = this.#goTo(time, range);
    const gap = this.#past?.gap;
    if (gap) this.#goTo(direction > 0 ? gap.to : gap.from, range);
    const skippedMs = gap ? gap.to - gap.from : Math.abs((nearest ?? from) - from);
    if (warning || (!gap && skippedMs <= Math.max(60_000, Math.abs(ms)))) return warning;
    return `Passed over a gap of ${formatDuration(skippedMs)}, in which nothing was recorded.`;
  }

  #toFinding(direction: -1 | 1): string | null {
    // The present may hold a finding that was raised this very moment.
    const event = this.#timeline.finding(this.#past?.time ?? Date.now() + 1, direction);
    if (!event) return `No ${direction > 0 ? 'later' : 'earlier'} finding was seen.`;
    this.#show(event.time);
    this.screen.say(`Raised here: ${event.text}. Press i for when it began.`, 'bad');
    return null;
  }

  #zoom(direction: -1 | 1): string | null {
    const periodMs = periodsMs[periodsMs.indexOf(this.fleet.periodMs) + direction];
    if (!periodMs) return `${this.fleet.periodLabel} is the ${direction > 0 ? 'longest' : 'shortest'} period.`;
    this.#zoomMs = periodMs;
    if (this.#past) this.#show(this.#past.time, periodMs);
    else this.update(this.fleet.snapshot);
    this.screen.say(
      `Trends cover ${this.fleet.periodLabel}, and [ steps back ${formatDuration(stepOf(periodMs))}.`,
      'accent',
    );
    return null;
  }

  #askTime(): void {
    this.screen.ask({
      label: 'Go to: ',
      field: new Field(),
      help: '03:05, 10m (ago) or 2027-01-31T03:05',
      accept: (typed) => this.#try((range) => this.#goToTyped(parseTimeIn(range, 'This', typed), range)),
    });
  }
}
