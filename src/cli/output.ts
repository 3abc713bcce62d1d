import { hideSecrets } from '../text/secrets.ts';

/* Data goes to stdout, notices to stderr. */

/** A reader that has gone (`| head`, a hang-up) must not end a command in mid-action. */
function write(stream: NodeJS.WriteStream, text: string): void {
  if (stream.listenerCount('error') === 0) {
    stream.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code !== 'EPIPE' && error.code !== 'EIO') throw error;
    });
  }
  stream.write(`${text}\n`);
}

export function print(text: string): void {
  write(process.stdout, text);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value));
}

/** An error may repeat a word of the command line, and a URL may have landed in any of them. */
export function notify(text: string): void {
  write(process.stderr, `hivetop: ${hideSecrets(text, process.argv)}`);
}

/** Text for the person at the terminal that is not the command's result. */
export function tell(text: string): void {
  write(process.stderr, text);
}

export function isoTime(time: number | null): string | null {
  return time === null ? null : new Date(time).toJSON();
}
