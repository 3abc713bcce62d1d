/** Resolves with the time at which the program has written something that matches. */
export function whenWritten(terminal, pattern): Promise<number> {
  return new Promise((resolve, reject) => {
    let written = '';
    const timer = setTimeout(() => reject(new Error(`${pattern} was never painted:\n${terminal.text()}`)), 20_000);
    const listener = terminal.child.onData((data) => {
      written += data;
      if (!pattern.test(written)) return;
      listener.dispose();
      clearTimeout(timer);
      resolve(performance.now());
    });
  });
}

/** From writing a key to reading the frame that shows `pattern`. */
export async function keyToPaintMs(terminal, key, pattern): Promise<number> {
  const painted = whenWritten(terminal, pattern);
  const started = performance.now();
  terminal.child.write(key);
  return (await painted) - started;
}
