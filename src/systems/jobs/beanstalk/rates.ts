export type { TubeCounters as TubeMeters } from './counters.ts';
