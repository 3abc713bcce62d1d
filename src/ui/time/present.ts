import { type TrendSource, ViewSnapshot } from '../../columns/view-snapshot.ts';
import { historyMs } from '../../fleet/history.ts';
import type { Finding, FleetEvent, Snapshot } from '../../fleet/snapshot.ts';
import type { PastFleet, Timeline } from '../../recording/timeline-types.ts';
import type { Session } from '../../session.ts';
import { naturalPeriod, periodsMs } from './periods.ts';
import { withHistory } from './trends.ts';

/** Recorded trends are read again once the present has moved on by this share of the period. */
const staleShare = 1 / 120;
/** A recording that ends this shortly before the opening tells since when the first findings have held. */
const unbrokenMs = 60_000;

/** The present as the screen shows it: the live fleet, with the past of a recording behind it where there is one. */
export class Present {
  /** The end of the recording, as of the opening. */
  readonly #recorded: PastFleet | null;
  readonly #recordedSince: number | undefined;
  #trends: { readonly periodMs: number; readonly past: PastFleet } | undefined;
  #events: { readonly live: readonly FleetEvent[]; readonly all: readonly FleetEvent[] } | undefined;

  constructor(
    private readonly session: Session,
    private readonly timeline: Timeline,
  ) {
    const range = timeline.isLive && session.settings.recording !== null ? timeline.range() : null;
    this.#recordedSince = range?.from;
    this.#recorded = range && timeline.at(range.to, periodsMs[0] as number);
  }

  /** Without `zoomMs`, it chooses the period. */
  view(live: Snapshot, zoomMs: number | null, rolling: readonly string[]): ViewSnapshot {
    const { fleet, settings } = this.session;
    const snapshot = this.#recorded
      ? { ...live, findings: live.findings.map((finding) => this.#dated(finding)) }
      : live;
    const periodMs = zoomMs ?? naturalPeriod(snapshot, fleet.history, this.#recordedSince);
    return new ViewSnapshot(snapshot, {
      history: this.#trendSource(snapshot.time, periodMs),
      periodMs,
      openedAt: fleet.history.startedAt ?? undefined,
      events: this.#allEvents(),
      rolling,
      thresholds: settings.thresholds,
    });
  }

  #dated(finding: Finding): Finding {
    const { time = 0, snapshot } = this.#recorded ?? {};
    if (finding.onset === 'known' || finding.since > time + unbrokenMs) return finding;
    const earlier = snapshot?.findings.find(({ id, since }) => id === finding.id && since < finding.since);
    return earlier
      ? { ...finding, since: earlier.since, onset: earlier.onset === 'known' ? 'known' : 'orEarlier' }
      : finding;
  }

  #trendSource(now: number, periodMs: number): TrendSource {
    const { history } = this.session.fleet;
    const reachesRecording = this.#recorded && now - periodMs < Math.min(this.#recorded.time, history.startedAt ?? now);
    if (periodMs <= historyMs && !reachesRecording) return history;
    if (this.#trends?.periodMs !== periodMs || Math.abs(now - this.#trends.past.time) > periodMs * staleShare) {
      const past = this.timeline.at(now, periodMs);
      this.#trends = past ? { periodMs, past } : undefined;
    }
    return this.#trends ? withHistory(this.#trends.past, history) : history;
  }

  /** For the time that the recording covers, it knows more than the servers still tell. */
  #allEvents(): readonly FleetEvent[] {
    const [live, recorded] = [this.session.fleet.events.entries, this.#recorded];
    if (!recorded) return live;
    if (this.#events?.live !== live) {
      const isCovered = ({ time }: FleetEvent): boolean => time >= (this.#recordedSince ?? 0) && time < recorded.time;
      const stored = recorded.events.filter(isCovered).map((event, at, { length }) => ({ ...event, id: at - length }));
      const all = [...stored, ...live.filter((event) => !isCovered(event))].sort((a, b) => a.time - b.time);
      this.#events = { live, all };
    }
    return this.#events.all;
  }
}
