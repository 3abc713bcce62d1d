import { connect } from 'node:net';
import { Duplex } from 'node:stream';

const bufferBytes = 1 << 20;
/** Enough for the handshake and the first answers, which a one-shot command is waiting for. */
const unpacedReads = 40;

/** How long to let bytes gather after a read of this size. The broker's buffers must never fill meanwhile. */
function restMs(bytes: number): number {
  if (bytes === bufferBytes) return 0;
  return bytes < 48_000 ? 100 : 20;
}

/**
 * A TCP stream that reads in batches. A broker sends each message by itself, and waking up for
 * every one costs several times more CPU than parsing it.
 */
export function pacedSocket(host: string, port: number): Duplex {
  const buffer = Buffer.allocUnsafe(bufferBytes);
  let reads = 0;
  let rest: NodeJS.Timeout | undefined;
  let wanted = true;

  const resume = (): void => {
    if (wanted && !rest) socket.resume();
  };
  const onRead = (bytes: number): boolean => {
    const ms = ++reads > unpacedReads ? restMs(bytes) : 0;
    if (ms > 0) {
      rest = setTimeout(() => {
        rest = undefined;
        resume();
      }, ms);
    }
    wanted = stream.push(Buffer.from(buffer.subarray(0, bytes)));
    return wanted && !rest;
  };

  const socket = connect({ host, port, noDelay: true, onread: { buffer, callback: onRead } });
  const stream: Duplex = new Duplex({
    allowHalfOpen: false,
    read() {
      wanted = true;
      resume();
    },
    writev(chunks, done) {
      socket.write(Buffer.concat(chunks.map(({ chunk }) => chunk)), done);
    },
    final(done) {
      socket.end(done);
    },
    destroy(error, done) {
      clearTimeout(rest);
      socket.destroy();
      done(error);
    },
  });
  socket.on('error', (error) => stream.destroy(error)).on('close', () => stream.destroy());
  return stream;
}
