import { setFlagsFromString } from 'node:v8';

/**
 * For a program that idles for days. Node 20 optimises whatever has run a few hundred times, so at one frame a
 * second it goes on compiling for an hour, and gains nothing. A flood passes the higher mark within milliseconds.
 * Later versions of Node are more patient, and lack the flag.
 */
export function optimiseOnlyHotCode(): void {
  if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=1000000');
}
