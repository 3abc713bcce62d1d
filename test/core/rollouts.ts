import { afterEach, beforeEach, vi } from 'vitest';
import { planRestart } from '../../src/operations/restart/plan.ts';
import { Rollout } from '../../src/operations/restart/rollout.ts';
import { isolateHome } from '../support/home.ts';
import { sessionOn } from './reports.ts';

export function runOnFakeClock() {
  beforeEach(() => {
    vi.useFakeTimers();
    isolateHome();
  });
  afterEach(() => vi.useRealTimers());
}

export const pass = (seconds) => vi.advanceTimersByTimeAsync(seconds * 1000);

export async function connect(world, settings) {
  const session = sessionOn([world.source], settings);
  await pass(0);
  return session;
}

export async function begin(world, options = {}, canAsk = false) {
  const session = await connect(world);
  world.isDeployed = true;
  const rollout = new Rollout(
    session,
    planRestart(session, { service: 'mail' }, { timeoutMs: 10_000, ...options }),
    canAsk,
  );
  void rollout.done.then(() => session.close());
  return rollout;
}

export async function finish(rollout) {
  while (rollout.progress.state !== 'ended') await pass(1);
  return rollout.done;
}

export const roll = async (world, options) => finish(await begin(world, options));
