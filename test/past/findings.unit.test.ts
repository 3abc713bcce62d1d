import { expect, test } from 'vitest';
import { changesBefore } from '../../src/fleet/changes-before.ts';
import { FleetFold } from '../../src/fleet/fold.ts';
import { defaultThresholds } from '../../src/model/thresholds.ts';
import { jobs, now, queue, reading, worker } from '../core/reports.ts';
import { seededRandom } from '../recording/simulated-fleet.ts';

/** Folds a report each second. It is a function of the seconds that have passed. */
function watch(seconds, reportAt, { from = now, thresholds = {} } = {}) {
  const fold = new FleetFold({}, { ...defaultThresholds, ...thresholds });
  const snapshots = Array.from({ length: seconds }, (_, second) => {
    const time = from + 1000 * second;
    return fold.step([reading('broker', [{ system: jobs, workers: [], ...reportAt(second) }], { seenAt: time })], time);
  });
  const last = snapshots.at(-1);
  const [finding] = last.findings;
  return {
    finding,
    texts: snapshots.map(({ findings }) => findings[0]?.text),
    events: fold.events.entries.map(({ text }) => text),
    kinds: fold.events.entries.map(({ kind }) => kind),
    changes: () =>
      changesBefore(finding, last, fold.events.entries, now).map(
        ({ time, subject, text }) => `${(time - now) / 1000} ${subject}: ${text}`,
      ),
  };
}

const failing = (errorsPerSec, jobsPerSec = 100) => ({ metrics: { jobsPerSec, errorsPerSec } });
const mail = (errorsPerSec, jobsPerSec) => ({ workers: [worker(1, failing(errorsPerSec, jobsPerSec))] });
const sample = (fromSec, toSec, errorsPerSec, more) => {
  return { from: now + 1000 * fromSec, to: now + 1000 * toSec, jobsPerSec: 100, errorsPerSec, ...more };
};

test.each([
  ['nothing of the past', [], 0, 'unknown'],
  ['the change', [sample(-3600, -600, 0), sample(-600, 0, 50)], -600, 'known'],
  ['only the trouble', [sample(-600, 0, 50)], -540, 'orEarlier'],
  [
    'only a part of the errors before',
    [sample(-3600, -600, 0, { isPartial: true }), sample(-600, 0, 50)],
    -540,
    'orEarlier',
  ],
  [
    'a lull',
    [sample(-3600, -600, 0), sample(-600, -300, 50), sample(-300, -270, 0), sample(-270, 0, 50)],
    -600,
    'known',
  ],
  ['an earlier outage', [sample(-3600, -1800, 90), sample(-1800, -600, 0), sample(-600, 0, 50)], -600, 'known'],
])('the onset of errors that were there at the opening, where the server holds %s', (_, samples, second, onset) => {
  const past = { series: [{ samples }] };
  const { finding } = watch(5, (at) => ({ ...mail(50), ...(at >= 2 && { past }) }));
  expect(finding).toMatchObject({ since: now + 1000 * second, onset });
});

const openings = Array.from({ length: 20 }, (_, at) => now + 500 * at);

test('errors whose rate comes after the first look are dated by the past, at whatever moment that is', () => {
  const past = { series: [{ samples: [sample(-3600, -600, 0), sample(-600, 0, 50)] }] };
  const reportAt = (second) => ({ ...mail(second < 1 ? null : 50), ...(second >= 4 && { past }) });
  const onsets = openings.map((from) => watch(6, reportAt, { from }).finding.since - now);
  expect(onsets).toEqual(openings.map(() => -600_000));
});

test.each([
  ['busy', 100, (loadPercent) => ({ workers: [worker(1, { metrics: { loadPercent } })] })],
  ['memory', 2 ** 31, (memoryBytes) => ({ workers: [worker(1, { metrics: { memoryBytes } })] })],
  ['failed', 500, (failed) => ({ queues: [queue('mail', { failed })] })],
])('a %s finding whose figure comes after the first look is not said to have begun then', (kind, figure, report) => {
  const thresholds = { memoryMiB: 1000, failedJobs: 100 };
  const onsetsAfter = (earlier) =>
    openings.map((from) => watch(40, (second) => report(second < 20 ? earlier : figure), { from, thresholds }).finding);
  expect(onsetsAfter(null)).toMatchObject(openings.map(() => ({ kind, onset: 'unknown' })));
  expect(onsetsAfter(1)).toMatchObject(openings.map(() => ({ kind, onset: 'known' })));
});

test('an event says whether its finding began then, or was only first seen', () => {
  const webFrom = (second) => (second < 3 ? [] : [worker(2, { service: 'web', ...failing(second < 20 ? 0 : 30) })]);
  const past = { series: [{ service: 'mail', samples: [sample(-600, 0, 50)] }] };
  const { events } = watch(30, (second) => ({
    workers: [...mail(second < 2 ? null : 50).workers, ...webFrom(second)],
    past,
  }));
  expect(events.filter((text) => text.includes('failing'))).toEqual([
    'mail: 50% of jobs failing (already so when first seen)',
    'web: 30% of jobs failing',
  ]);
});

test("what changed before: the service's own changes come first, and a replacement is not taken for its start", () => {
  const pidsAt = (second) => (second < 10 ? [1] : second < 200 ? [1, 2, 3] : second < 203 ? [1, 2] : [1, 2, 4]);
  const { changes } = watch(230, (second) => ({
    workers: [
      ...pidsAt(second).map((pid) => worker(pid, failing(pid === 4 && second >= 210 ? 90 : 0))),
      ...[8, ...(second >= 222 ? [9] : [])].map((pid) => worker(pid, { service: 'web' })),
    ],
    queues: [queue('reports', { paused: second >= 205 })],
  }));
  expect(changes()).toEqual([
    '200 mail: 1 worker replaced',
    '10 mail: 2 workers joined: app-1:2, app-1:3',
    '205 reports: queue paused',
  ]);
});

/** As a system gives it: the mean of the last five seconds, in each of which five jobs ran. */
function fewJobs(shareAt) {
  const [random, failures] = [seededRandom(7), []];
  return (second) => {
    failures.push([0, 1, 2, 3, 4].filter(() => random() < shareAt(second)).length);
    return mail(failures.slice(-5).reduce((sum, count) => sum + count) / 5, 5);
  };
}

test('one job in eight failing, of a few a second, is one finding that stays', () => {
  const { kinds, texts } = watch(
    600,
    fewJobs((second) => (second < 10 ? 0 : 0.125)),
  );
  expect(kinds).toEqual(['raised']);
  expect(texts).toContainEqual(expect.stringMatching(/^mail: [\d.]+% of jobs failed in the last \d+s$/));
});

test.each([
  [1, 10],
  [0.125, 30],
])('once a share of %d has stopped failing, the finding clears within %d s', (share, seconds) => {
  const { texts } = watch(
    120 + seconds,
    fewJobs((second) => (second < 120 ? share : 0)),
  );
  expect([texts[119], texts.at(-1)]).toEqual([expect.any(String), undefined]);
});

test.each([
  ['stepped up', (second) => (second < 100 ? 0 : 40)],
  ['stepped up twice', (second) => (second < 100 ? 10 : second < 130 ? 30 : 60)],
  ['wobble', (second) => 40 + 10 * Math.sin(second / 3)],
  ['fall', (second) => 90 - second / 4],
])('errors that %s are not said to be rising', (_, errorsAt) => {
  const { texts } = watch(200, (second) => mail(errorsAt(second)));
  expect(texts.at(-1)).toMatch(/failing$/);
  expect(texts.filter((text) => text?.includes('rising'))).toEqual([]);
});

test('errors stop being called rising soon after they level off, and at once when they fall', () => {
  const level = watch(120, (second) => mail(Math.min(second, 80))).texts;
  expect([level[80], level[104]]).toEqual(['mail: 80% of jobs failing, and rising', 'mail: 80% of jobs failing']);
  expect(watch(82, (second) => mail(second > 80 ? 50 : second)).texts.at(-1)).toBe('mail: 50% of jobs failing');
});
