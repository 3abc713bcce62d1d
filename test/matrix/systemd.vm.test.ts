import { execLine, systemManager } from '../systemd/support.ts';
import { inGuest } from './guest.ts';
import { restartMatrix } from './matrix.ts';

async function keep({ name, command: [program, ...args], cwd, count, patterns }) {
  const ExecStart = execLine([program.replace(/^\.\//, `${cwd}/`), ...args]);
  const settings = { ExecStart, WorkingDirectory: cwd, Restart: 'always', TimeoutStopSec: '100ms' };
  // Without this, systemd gives up on a worker that exits every few jobs.
  const unit = await systemManager().keep(name, { ...settings, StartLimitInterval: 0 }, count);
  return { source: unit.url(patterns), end: unit.end };
}

// The guest has no npm or Bundler. Each other wrapper goes around the worker that a second signal kills.
const applies = (wrapper, kind) => !/npm|bundle/.test(wrapper) && (kind === 'once' || wrapper === 'no wrapper');

restartMatrix('systemd', keep, { applies, atOnce: 4, place: inGuest });
