import { expect, test } from 'vitest';
import { figuresOf, SeriesTable, trendNames } from '../../src/fleet/series.ts';

const jobs = (jobsPerSec) => figuresOf({ jobsPerSec }, null);
const mean = (table, key, from, to) => table.summary('mean', key, 'jobsPerSec', from, to);

test('figures are in the order of their names', () => {
  const named = Object.fromEntries(trendNames.map((name) => [name, name]));
  expect(figuresOf(named, 'waiting')).toEqual(trendNames);
});

test('rows that share arrays keep their own figures, as the rings go round', () => {
  const table = new SeriesTable(1000, 10_000);
  const rows = Array.from({ length: 100 }, (_, at) => at);
  for (let second = 0; second < 25; second++)
    for (const row of rows) table.record(`${row}`, second * 1000, jobs(100 * row + second), 1);
  expect(rows.map((row) => mean(table, `${row}`, 0, 25_000))).toEqual(rows.map((row) => 100 * row + 19.5));
});

test('a new row shows nothing of the one that had its place', () => {
  const table = new SeriesTable(1000, 10_000);
  for (let second = 0; second < 10; second++) table.record('old', second * 1000, figuresOf({ jobsPerSec: 5 }, 7), 1);
  expect(table.forgetBefore(11_000)).toEqual(['old']);
  table.record('new', 11_000, jobs(1), 1);
  expect([mean(table, 'old', 0, 12_000), mean(table, 'new', 0, 11_000), mean(table, 'new', 0, 12_000)]).toEqual([
    null,
    null,
    1,
  ]);
  expect(table.summary('peak', 'new', 'waiting', 0, 12_000)).toBe(null);
});
