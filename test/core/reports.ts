import { defaultSettings } from '../../src/config/settings.ts';
import { FleetFold } from '../../src/fleet/fold.ts';
import { Session } from '../../src/session.ts';

export const now = 1_800_000_000_000;
export const lost = { state: 'retrying', error: 'connection refused' };

export const jobs = { id: 'jobs', name: 'Jobs', role: 'jobs', processMatch: { startLagMs: 60_000 } };
export const keeper = { id: 'keeper', name: 'Keeper', role: 'keeper' };

export function worker(pid, fields = {}) {
  return {
    id: `w${pid}`,
    service: 'mail',
    host: 'app-1',
    pool: null,
    pid,
    startedAt: 1_000_000,
    state: 'running',
    metrics: {},
    ...fields,
  };
}

export function queue(name, fields = {}) {
  const unknown = {
    active: null,
    delayed: null,
    failed: null,
    oldestWaitSec: null,
    paused: false,
    jobsPerSec: null,
    errorsPerSec: null,
  };
  return { id: name, name, waiting: 0, consumers: 1, ...unknown, ...fields };
}

/** A source whose every poll gives what `poll` gives. */
export function sourceOf(name, poll, controls = {}) {
  return {
    name,
    kind: 'test',
    looksFor: 'tests',
    connect: async () => ({ poll: async () => poll(), controls: () => controls, close() {} }),
  };
}

/** What a source that answers gives the fold. */
export function reading(name, observations, status = {}) {
  const quiet = { error: null, retryAt: null, notices: [], unreadable: [], searching: false, progress: null };
  return {
    observations,
    status: { name, kind: 'test', looksFor: 'tests', state: 'connected', seenAt: now, ...quiet, ...status },
  };
}

/** The first snapshot of these observations, each from a source of its own. `status` is for that source. */
export function snapshotOf(observations, scope = {}, thresholds = {}) {
  const readings = observations.map(({ status, ...observation }, at) => reading(`s${at}`, [observation], status));
  return new FleetFold(scope, { ...defaultSettings.thresholds, ...thresholds }).step(readings, now);
}

export function sessionOn(sources, settings = {}, options = {}) {
  return new Session({ ...defaultSettings, ...settings }, sources, options);
}
