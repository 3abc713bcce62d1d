import { setFlagsFromString } from 'node:v8';

/** For a program that does a little each second, for days. Later versions of Node do well untuned. */
export function tuneForIdling(): void {
  if (!process.versions.node.startsWith('20.')) return;
  // Whatever has run a few hundred times would be optimised, which at one frame a second goes on for an hour and
  // gains nothing. A flood passes the higher mark within milliseconds.
  setFlagsFromString('--interrupt-budget=1000000');
  // Waking other threads costs more than collecting one frame's garbage.
  setFlagsFromString('--no-parallel-scavenge');
}
