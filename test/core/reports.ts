import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';

export const jobs = { id: 'jobs', name: 'Jobs', role: 'jobs', bootMs: 60_000 };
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

export function sessionOn(sources, settings = {}, options = {}) {
  return new Session({ ...defaultSettings, ...settings }, sources, options);
}
