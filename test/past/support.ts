import { defaultSettings } from '../../src/config/settings.ts';
import { changesBefore } from '../../src/fleet/changes-before.ts';
import { Session } from '../../src/session.ts';
import { eventually, onCleanup } from '../support/processes.ts';

export const minute = 60_000;

/** Opens a source as the dashboard does, with its stored logs. */
export async function arrive(url) {
  const session = await Session.open({ ...defaultSettings, sources: [url] });
  onCleanup(() => session.close());
  void session.readLogs({ history: 20_000, follow: true, sink: { entry() {}, notice() {} } });
  const { fleet } = session;
  return {
    fleet,
    /** Waits until the figure is known for that time. */
    mean: async (name, from, to) =>
      (
        await eventually(() => {
          const mean = fleet.history.mean('fleet', '', name, from, to);
          return mean !== null && { mean };
        }, 60_000)
      ).mean,
    /** Waits for a finding that is dated to before the opening. */
    earlierFinding: (kind) =>
      eventually(
        () => fleet.snapshot.findings.find((one) => one.kind === kind && one.since < fleet.history.startedAt - 5000),
        60_000,
      ),
    changesBefore: (finding) =>
      changesBefore(finding, fleet.snapshot, fleet.events.entries, fleet.history.startedAt).map(({ text }) => text),
  };
}

/** The whole steps of five seconds between two times, in which the past is kept. */
export function stepsWithin(from, to) {
  return [Math.ceil(from / 5000) * 5000, Math.floor(to / 5000) * 5000];
}

export function perSecond(times, from, to) {
  return (1000 * times.filter((time) => time >= from && time < to).length) / (to - from);
}
