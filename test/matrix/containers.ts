import { inGuest } from './guest.ts';
import { restartMatrix } from './matrix.ts';

/** Containers start slowly under emulation, and the guest has neither npm nor Bundler. */
function applies(wrapper, kind) {
  if (kind === 'once') return !['sh -c', 'npm start', 'bundle exec'].includes(wrapper);
  return wrapper === 'no wrapper' && kind !== 'drains';
}

export function containerMatrix(name, startKeeper) {
  const keep = async (service) => (await startKeeper()).keep({ ...service, hostNetwork: true });
  restartMatrix(name, keep, { applies, atOnce: 4, place: inGuest });
}
