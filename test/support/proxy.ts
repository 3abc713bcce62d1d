import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { onCleanup } from './processes.ts';

/** Links for `startProxy`. */
export const links = {
  '30 ms': { roundTripMs: 30 },
  '150 ms': { roundTripMs: 150 },
  '1 Mbit/s': { roundTripMs: 30, bitsPerSec: 1_000_000 },
};

const packetBytes = 1460;
/** A narrow link holds this much of a connection's data before the sender has to wait. */
const bufferMs = 200;

/** One direction of a link. All its connections share its bandwidth. */
function direction(proxy, counter) {
  let freeAt = 0;
  /** Gives the function that takes what `from` sends, and null for its end. */
  return (from, to, connectedAt) => {
    let delivered = Promise.resolve();
    const deliver = (packet) => {
      proxy[counter] += packet?.length ?? 0;
      if (packet === null) to.end();
      else if (to.writable) to.write(packet);
    };
    const send = (packet) => {
      const sendMs = ((packet?.length ?? 0) * 8000) / proxy.bitsPerSec;
      freeAt = Math.max(freeAt, performance.now()) + sendMs;
      const dueAt = Math.max(freeAt, connectedAt) + proxy.roundTripMs / 2;
      delivered = delivered.then(async () => {
        if (dueAt > performance.now() && !to.destroyed) await sleep(dueAt - performance.now());
        deliver(packet);
      });
    };
    return (data) => {
      if (data === null || proxy.bitsPerSec === Number.POSITIVE_INFINITY) return send(data);
      for (let at = 0; at < data.length; at += packetBytes) send(data.subarray(at, at + packetBytes));
      const waitMs = freeAt - performance.now() - bufferMs;
      if (waitMs <= 0) return;
      from.pause();
      setTimeout(() => from.resume(), waitMs).unref();
    };
  };
}

/**
 * A TCP relay to a loopback port that can misbehave. Set `mode` to:
 * `pass`; `slow` (replies wait `delayMs`); `cut` (half of the next reply, then a closed socket); `refuse`.
 * It delays by `roundTripMs`, narrows each way to `bitsPerSec`, and counts the bytes that it has delivered: `bytesDown`
 * to clients and `bytesUp` to the server. All of these can be set at any time. It runs in this process, so a client
 * must not be started with spawnSync.
 */
export async function startProxy(targetPort, { roundTripMs = 0, bitsPerSec = Number.POSITIVE_INFINITY } = {}) {
  const sockets = new Set();
  const proxy = {
    port: 0,
    mode: 'pass',
    delayMs: 6000,
    roundTripMs,
    bitsPerSec,
    bytesDown: 0,
    bytesUp: 0,
    dropConnections() {
      for (const socket of sockets) socket.destroy();
    },
  };
  const [up, down] = [direction(proxy, 'bytesUp'), direction(proxy, 'bytesDown')];
  const server = createServer({ noDelay: true }, (client) => {
    if (proxy.mode === 'refuse') return client.destroy();
    const upstream = connect({ port: targetPort, host: '127.0.0.1', noDelay: true });
    // The TCP handshake takes one round trip.
    const connectedAt = performance.now() + proxy.roundTripMs;
    const [sendUp, sendDown] = [up(client, upstream, connectedAt), down(upstream, client, connectedAt)];
    for (const [socket, send] of [
      [client, sendUp],
      [upstream, sendDown],
    ]) {
      sockets.add(socket);
      socket.on('error', () => socket.destroy());
      socket.on('close', () => {
        sockets.delete(socket);
        send(null);
      });
    }
    client.on('data', sendUp);
    upstream.on('data', (data) => {
      if (proxy.mode === 'cut') {
        client.end(data.subarray(0, data.length >> 1));
        upstream.destroy();
      } else if (proxy.mode === 'slow') {
        upstream.pause();
        setTimeout(() => {
          sendDown(data);
          upstream.resume();
        }, proxy.delayMs).unref();
      } else sendDown(data);
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  proxy.port = server.address().port;
  onCleanup(() => {
    proxy.dropConnections();
    server.close();
  });
  return proxy;
}
