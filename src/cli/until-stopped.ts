/** Resolves when a signal asks us to stop, or the reader of our output has gone. */
export function untilStopped(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => resolve());
    process.stdout.on('error', () => resolve());
  });
}
