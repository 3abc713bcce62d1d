import { execFileSync } from 'node:child_process';
import { closeSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { describe, test } from 'vitest';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { hivetop } from './cli.ts';
import { eventually, onCleanup, tempDir } from './processes.ts';
import { faultInRecording } from './recorded.ts';

/** How many jobs the workers of a system under test can hold at once. */
export const slots = 4;

/** A whole number of every phase's periods. */
const windowMs = 24_000;

/** Every `everyMs`, `count` jobs that take `ms` each. One in `failEvery` fails. */
const healthy = { everyMs: 100, count: 1, ms: 200, failEvery: 0 };
const failing = { ...healthy, failEvery: 1 };

/** Each is judged after a spell of the work in `before`, which must leave no trace in its figures. */
const phases = {
  steady: { ...healthy, failEvery: 5 },
  bursty: { everyMs: 3000, count: 16, ms: 200, failEvery: 0 },
  'long-job': { everyMs: 4000, count: 1, ms: 12_000, failEvery: 0 },
  'all-failing': { ...failing, before: healthy },
  idle: { ...healthy, count: 0, before: failing },
};

function trueFigures({ everyMs, count, ms, failEvery }) {
  const jobsPerSec = (count * 1000) / everyMs;
  return {
    jobsPerSec,
    errorsPerSec: failEvery ? jobsPerSec / failEvery : 0,
    loadPercent: (jobsPerSec * ms) / 10 / slots,
  };
}

/** Submits on time until `signal` aborts. Jobs are not waited for, so a caller's `submit` may last as long as its job. */
async function work({ everyMs, count, ms, failEvery }, submit, signal) {
  const began = performance.now();
  let failure;
  for (let round = 0, jobs = 0; !signal.aborted && !failure; round++) {
    for (let at = 0; at < count; at++) {
      Promise.resolve(submit({ ms, fails: failEvery > 0 && ++jobs % failEvery === 0 })).catch((error) => {
        failure = error;
      });
    }
    await sleep(Math.max(0, began + (round + 1) * everyMs - performance.now()));
  }
  if (failure) throw failure;
}

/** Where the readings, taken with their bounds, put a figure's mean, and for what share of them it was known. */
function rangeOf(readings) {
  const known = readings.filter(({ value }) => value !== null);
  const mean = (limitOf) =>
    known.reduce((sum, one) => sum + limitOf(one) * one.ms, 0) / known.reduce((sum, one) => sum + one.ms, 0);
  if (known.length === 0) return { least: 0, most: Number.POSITIVE_INFINITY, known: 0 };
  return {
    least: mean(({ value, bound }) => (bound === 'atMost' || bound === 'about' ? 0 : value)),
    most: mean(({ value, bound }) => (bound === 'atLeast' || bound === 'about' ? Number.POSITIVE_INFINITY : value)),
    known: known.length / readings.length,
  };
}

function judgeFigures(expect, snapshots, phase, { gives, workers }) {
  const truth = { ...trueFigures(phase), ...(workers !== undefined && { workers }) };
  for (const [name, value] of Object.entries(truth)) {
    const readings = snapshots.slice(1).map(({ totals, time }, at) => ({
      value: name === 'workers' ? totals.workers : totals.metrics[name],
      bound: totals.bounds[name],
      ms: time - snapshots[at].time,
    }));
    const { least, most, known } = rangeOf(readings);
    const told = `${name} is ${value}; shown: ${readings.map((one) => `${one.bound ?? ''} ${one.value?.toFixed(2) ?? '-'}`.trim()).join(', ')}`;
    // Load is a percentage already, and is held to ten points.
    const slack = name === 'loadPercent' ? 10 : value / 10;
    expect.soft(least, told).toBeLessThanOrEqual(value + slack);
    expect.soft(most, told).toBeGreaterThanOrEqual(value - slack);
    if (gives.includes(name)) expect.soft(known, told).toBeGreaterThan(0.9);
  }
}

function judgeFindings(expect, snapshots, check, phase, { gives }) {
  const fails = phase.failEvery > 0;
  const findings = [...snapshots, check].flatMap((one) => one.findings);
  const falseOnes = findings.filter(({ kind }) => !(fails && kind === 'errors')).map(({ text }) => text);
  expect.soft([...new Set(falseOnes)], 'false findings').toEqual([]);
  if (!fails) expect.soft(check.healthy, `check: ${JSON.stringify(check)}`).toBe(true);
  else if (gives.includes('errorsPerSec')) {
    const missed = [...snapshots, check].filter((one) => !one.findings.some(({ kind }) => kind === 'errors'));
    expect.soft(missed.length, 'readings that miss the errors').toBe(0);
  } else
    expect.soft([...check.findings, ...check.unjudged].map(({ text }) => text).join('\n')).toMatch(/errors|failing/);
  if (phase.count === 1) {
    expect.soft(snapshots.flatMap(({ services }) => services.map(({ state }) => state))).not.toContain('idle');
  }
}

/**
 * Real workloads with known figures. Over a whole window, each figure must be within 10%, or a bound that holds, or
 * unknown; and no finding may be false or missed. The five phases run side by side, so `setUp` is called five times.
 * It starts a system with nothing else in it, whose workers can hold `slots` jobs at once, and gives:
 * - `sources`: its URLs;
 * - `submit({ ms, fails })`: starts one job that takes `ms` and then succeeds, or fails and is not tried again;
 * - `gives`: which of jobsPerSec, errorsPerSec, loadPercent and workers must not be unknown;
 * - optionally `workers`, their number, and `lagMs`, how long its figures take to follow a change (8 s).
 */
export function describeTruth(name, setUp) {
  describe.concurrent(`the figures and findings of ${name} are true`, { timeout: 150_000 }, () => {
    test.for(Object.keys(phases))('%s', async (phaseName, { expect, onTestFinished }) => {
      const phase = phases[phaseName];
      const system = await setUp();
      const { sources, submit, lagMs = 8000 } = system;
      const session = await Session.open({ ...defaultSettings, sources });
      const stop = new AbortController();
      onTestFinished(() => {
        stop.abort();
        session.close();
      });
      await eventually(async () => (await session.failures()).length === 0);
      if (phase.before) await work(phase.before, submit, AbortSignal.timeout(6000));

      async function observe() {
        await sleep(phase.ms + lagMs);
        const snapshots = [];
        const unsubscribe = session.fleet.subscribe(() => snapshots.push(session.fleet.snapshot));
        const [{ stdout }] = await Promise.all([
          hivetop(['check', '--json', ...sources]),
          sleep(windowMs).then(unsubscribe),
        ]);
        return [snapshots, JSON.parse(stdout)];
      }
      const [[snapshots, check]] = await Promise.all([
        observe().finally(() => stop.abort()),
        work(phase, submit, stop.signal),
      ]);
      expect(snapshots.length).toBeGreaterThan(10);
      expect(faultInRecording(session)).toBe(null);
      judgeFigures(expect, snapshots, phase, system);
      judgeFindings(expect, snapshots, check, phase, system);
    });
  });
}

/** For a keeper: run `slots` of `command`. Each prints "begin job", then "finished job" or "failed job". */
export function printingWorkers() {
  const fifo = join(tempDir(), 'jobs');
  execFileSync('mkfifo', [fifo]);
  const file = openSync(fifo, 'r+');
  onCleanup(() => closeSync(file));
  return {
    command: ['perl', fileURLToPath(new URL('truth-worker.pl', import.meta.url)), fifo],
    submit: ({ ms, fails }) => writeSync(file, `${String(ms).padStart(7, '0')}${Number(fails)}`),
  };
}
