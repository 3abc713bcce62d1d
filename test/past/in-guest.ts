import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { onCleanup } from '../support/processes.ts';
import { printingWorkersInGuest } from '../test-host/printing-workers.ts';
import { arrive, perSecond, stepsWithin } from './support.ts';

/** Has a keeper in the guest run one worker, which does well and then fails, and opens its source only after that. */
export async function expectPastInGuest(keep) {
  const { submit, ...worker } = await printingWorkersInGuest();
  const url = await keep(worker, { ok: '^finished', fail: '^failed' });
  const times = [];
  let fails = false;
  const feeder = setInterval(() => times.push(Date.now()) && submit({ ms: 10, fails }), 500);
  onCleanup(() => clearInterval(feeder));
  await sleep(40_000);
  const badAt = Date.now();
  fails = true;
  await sleep(20_000);

  const late = await arrive(url);
  const finding = await late.earlierFinding('errors');
  expect(finding.onset).toBe('known');
  expect(Math.abs(finding.since - badAt)).toBeLessThan(10_000);
  const [from, to] = stepsWithin(badAt - 30_000, badAt - 5000);
  expect(Math.abs((await late.mean('jobsPerSec', from, to)) - perSecond(times, from, to))).toBeLessThan(0.5);
  expect(await late.mean('errorsPerSec', from, to)).toBe(0);
}
