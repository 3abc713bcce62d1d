import type { Thresholds } from '../model/thresholds.ts';
import type { History } from './history.ts';
import type { Onset } from './onset.ts';
import type { Finding } from './snapshot.ts';

export type RuleContext = {
  readonly now: number;
  /** When the row's sources last answered. A job that ran then may have ended since. */
  readonly observedAt: number;
  readonly thresholds: Thresholds;
  readonly history: History;
  /** The finding is already raised. It then clears at a lower mark, so that it does not flicker. */
  readonly raised: boolean;
  /** The row was looked at just before, and did not have this finding. */
  readonly wasWell: boolean;
  /** One of the service's queues already has a finding about its running jobs. */
  readonly hasStuckQueue: boolean;
};

export type Rule<Row> = {
  readonly kind: Finding['kind'];
  /** Gives the trouble as a phrase that follows the row's name, or null. */
  check(row: Row, context: RuleContext): string | null;
  /** Orders the findings of one kind: the larger, the worse. It is the figure that the phrase names. */
  size?(row: Row, context: RuleContext): number;
  /** When the trouble began, where the row or its trends tell. Otherwise that is when it was first seen. */
  began?(row: Row, context: RuleContext): Onset | null;
  /** The figures that it judges are missing, so a finding that was raised has not cleared. */
  isUnknown?(row: Row): boolean;
};

export function reaches(value: number, threshold: number, { raised }: RuleContext): boolean {
  return value > 0 && value >= threshold * (raised ? 0.8 : 1);
}

/** How much a trend gained, if it is known throughout and rose at every step. */
export function steadyRise(trend: readonly (number | null)[]): number {
  const rises = trend.every((value, at) => value !== null && (at === 0 || value > (trend[at - 1] ?? value)));
  return rises ? (trend.at(-1) ?? 0) - (trend[0] ?? 0) : 0;
}
