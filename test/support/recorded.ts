import { makeFrame } from '../../src/recording/frame.ts';
import { faultIn } from '../../src/recording/frame-shape.ts';

/** Why a recording of the session's present state could not be read back, or null. */
export function faultInRecording({ fleet, settings }) {
  const { scope, snapshot } = fleet;
  const state = { scope, snapshot, thresholds: settings.thresholds, readings: fleet.readings() };
  return faultIn(JSON.parse(JSON.stringify(makeFrame(state, Number.POSITIVE_INFINITY))));
}
