import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { inGuest } from '../matrix/guest.ts';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { secret } from './keepers.ts';

/** Containers start slowly under emulation. */
export const patienceMs = 150_000;

/** Runs a command, none of whose output may hold a worker's environment. */
export async function said(...args) {
  const { code, stdout, stderr } = await hivetop(args);
  expect(stdout + stderr).not.toContain(secret);
  return { code, text: stdout + stderr };
}

/** The fleet, once it is as `isWanted` says. */
export function fleetOnce(sources, isWanted) {
  return eventually(async () => {
    const fleet = await topJson(...[sources].flat(), '--window', '0');
    expect(JSON.stringify(fleet)).not.toContain(secret);
    if (isWanted(fleet)) return fleet;
    throw new Error(`the fleet is still ${JSON.stringify(fleet)}`);
  }, patienceMs);
}

export const hasRunning = (count) => (fleet) =>
  fleet.workers.filter(({ state }) => state === 'running').length === count;

/** The service `mail`, of workers with jobs of 3 s, once all are at work. */
export async function keepMail(keeper, { onTestFinished }, { count = 2, release = 'good', ...more } = {}) {
  const script = readFileSync(new URL('worker.pl', import.meta.url), 'utf8');
  const cwd = await inGuest.makeFolder({ 'worker.pl': script, ledger: '', release });
  const patterns = { ok: '^done', start: '^start' };
  const kept = await keeper.keep({
    name: 'mail',
    command: ['perl', 'worker.pl'],
    cwd,
    count,
    patterns,
    hostNetwork: true,
    ...more,
  });
  onTestFinished(kept.end, patienceMs);

  async function look() {
    const { processes, ledger } = await inGuest.look(cwd);
    const lines = ledger.split('\n').filter(Boolean);
    const jobs = lines.flatMap((line) => /^start (.*)/.exec(line)?.[1] ?? []);
    const living = processes.filter((pid) => jobs.includes(`${pid}-1`));
    const isCut = (job) => !living.includes(Number.parseInt(job, 10)) && !lines.includes(`done ${job}`);
    return { lines, living, cutJobs: jobs.filter(isCut) };
  }
  if (release === 'good') {
    await eventually(async () => (await look()).living.length === count, patienceMs);
    await fleetOnce(kept.source, hasRunning(count));
  }
  return {
    ...kept,
    look,
    /** From now on no job ends. */
    holdJobs: () => inGuest.write(cwd, { hold: '' }),
    deploy: (next) => inGuest.write(cwd, { release: next }),
    act: (...args) => said(...args, kept.source, '--service', 'mail', '--yes'),
  };
}
