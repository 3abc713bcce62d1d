/** A time on the server's clock, on ours. Whole seconds of offset keep it the same from one reading to the next. */
export function onOurClock(link: { now(): number }, time: number): number {
  return time - Math.round((link.now() - Date.now()) / 1000) * 1000;
}
