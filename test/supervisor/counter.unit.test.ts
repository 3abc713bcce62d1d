import { expect, test } from 'vitest';
import { JobCounter } from '../../src/process/output/counter.ts';
import { OutputMatcher } from '../../src/process/output/patterns.ts';
import { laravelPatterns } from '../../src/systems/profiles/laravel.ts';

const line = (word) => `[2027-01-02 10:00:00][12] ${word}: App\\Jobs\\Mail`;
const lowerBounds = { jobsPerSec: 'atLeast', errorsPerSec: 'atLeast' };

function laravel(writers) {
  return Object.assign(new JobCounter(new OutputMatcher(laravelPatterns), true), { writers });
}

test('there are no figures until a pattern has matched', () => {
  const counter = new JobCounter(new OutputMatcher({ ok: '^done' }));
  counter.add(['GET /'], 0);
  expect(counter.figures(0)).toBeUndefined();
  counter.add(['done'], 1000);
  expect(counter.figures(1000).counters).toEqual({ at: 1000, jobs: 1, errors: undefined });
});

test('attempts that print no end make the errors a lower bound, and count once another job begins', () => {
  const counter = laravel(8);
  counter.add(Array(6).fill(line('Processing')), 0);
  expect(counter.figures(2000)).toMatchObject({ counters: { errors: 0 }, bounds: lowerBounds });
  counter.add(Array(6).fill(line('Processing')), 3000);
  expect(counter.figures(3000).counters).toMatchObject({ jobs: 4, errors: 4 });
});

test('bursts of jobs that all end give exact figures and no error', () => {
  const counter = laravel(3);
  for (let at = 0; at < 10_000; at += 1000) {
    counter.add([...Array(3).fill(line('Processing')), ...Array(3).fill(line('Processed'))], at);
    expect(counter.figures(at)).toEqual({
      metrics: {},
      counters: { at, jobs: (3 * at) / 1000 + 3, errors: 0 },
      bounds: {},
    });
  }
});

test('the load stays known while nothing happens, whatever the clock reads', () => {
  const counter = new JobCounter(new OutputMatcher({ start: 'begin', ok: 'done' }));
  counter.add(['begin'], 0.1);
  counter.add(['done'], 333.3);
  counter.figures(333.3);
  const loads = Array.from({ length: 50 }, (_, at) => counter.figures(1000.7 * (at + 1)).metrics.loadPercent);
  expect(new Set(loads)).toEqual(new Set([0]));
});

test('missed lines make the rates lower bounds while they are in the window', () => {
  const counter = laravel(1);
  counter.add([line('Processed')], 0);
  counter.markGap(0);
  expect([counter.figures(4000).bounds, counter.figures(6000).bounds]).toEqual([lowerBounds, {}]);
});
