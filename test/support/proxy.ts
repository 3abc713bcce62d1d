import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onCleanup } from './processes.ts';

/**
 * A TCP relay to a loopback port that can misbehave. Set `mode` to:
 * `pass`; `slow` (replies wait `delayMs`); `cut` (half of the next reply, then a closed socket); `refuse`.
 */
export async function startProxy(targetPort) {
  const sockets = new Set();
  const proxy = {
    port: 0,
    mode: 'pass',
    delayMs: 6000,
    dropConnections() {
      for (const socket of sockets) socket.destroy();
    },
  };
  const server = createServer({ noDelay: true }, (client) => {
    if (proxy.mode === 'refuse') return client.destroy();
    const upstream = connect({ port: targetPort, host: '127.0.0.1', noDelay: true });
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket);
      socket.on('error', () => socket.destroy());
      socket.on('close', () => {
        sockets.delete(socket);
        other.end();
      });
    }
    client.pipe(upstream);
    upstream.on('data', (data) => {
      if (proxy.mode === 'cut') {
        client.end(data.subarray(0, data.length >> 1));
        upstream.destroy();
      } else if (proxy.mode === 'slow') {
        upstream.pause();
        setTimeout(() => {
          client.write(data);
          upstream.resume();
        }, proxy.delayMs).unref();
      } else client.write(data);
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
