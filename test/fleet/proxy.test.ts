import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { withDeadline } from '../../src/time.ts';
import { links, startProxy } from '../support/proxy.ts';

/** A client of a server that answers any request with `bytes`, and then stays silent. */
async function download(bytes, link) {
  const server = createServer((socket) => socket.on('data', () => socket.write(Buffer.alloc(bytes)))).listen(
    0,
    '127.0.0.1',
  );
  await once(server, 'listening');
  const proxy = await startProxy(server.address().port, link);
  const socket = connect(proxy.port, '127.0.0.1').resume();
  onTestFinished(() => {
    socket.destroy();
    server.close();
  });
  socket.write('get');
  const arrived = (count) => new Promise((resolve) => socket.on('data', () => socket.bytesRead >= count && resolve()));
  return { proxy, socket, arrived };
}

test('the proxy delays by a handshake and a round trip, and counts bytes', async () => {
  const began = performance.now();
  const { proxy, arrived } = await download(100, links['150 ms']);
  await arrived(100);
  expect(performance.now() - began).toBeGreaterThan(290);
  expect([proxy.bytesUp, proxy.bytesDown]).toEqual([3, 100]);
});

test('a deadline outlasts a long read on a narrow link, and runs out in the silence after it', async () => {
  const began = performance.now();
  const { socket, arrived } = await download(250_000, links['1 Mbit/s']);
  const read = (count) =>
    withDeadline(
      1000,
      () => arrived(count),
      undefined,
      () => socket.bytesRead,
    );
  await read(250_000);
  expect(performance.now() - began).toBeGreaterThan(2000);
  await expect(read(250_001)).rejects.toThrow('no answer within 1 s');
});
