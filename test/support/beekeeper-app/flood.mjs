// Publishes numbered log entries of 100 bytes at a steady rate, cheaply enough to leave the CPU to the reader.
import { setTimeout as sleep } from 'node:timers/promises';
import packets from 'mqtt-packet';
import { connectBus, readConfig, shuffled } from './bus.mjs';

const [count, perSec] = process.argv.slice(2).map(Number);
const client = await connectBus(readConfig('bus.config.json')[0]);

const params = {
  level: 7,
  service: 'flood',
  host: 'app-1',
  pool: 'main',
  pid: 4112,
  message: 'entry NNNNNNNN '.padEnd(100, 'of the flood '),
};
const templates = Array.from({ length: Math.min(count, 5000) }, () => {
  const message = { jsonrpc: '2.0', method: 'info', params: shuffled({ ...params, tstamp: 'TTTTTTTTTTTTTT' }) };
  const payload = JSON.stringify(shuffled(message));
  const bytes = packets.generate({ cmd: 'publish', topic: 'log/7/flood', payload, qos: 0 }, { protocolVersion: 5 });
  return { bytes, numberAt: bytes.indexOf('NNNNNNNN'), timeAt: bytes.indexOf('"TTTT') };
});
const { length } = templates[0].bytes;

const began = performance.now();
for (let sent = 0; sent < count; await sleep(2)) {
  const due = Math.min(count, Math.ceil(((performance.now() - began) * perSec) / 1000));
  const time = (Date.now() / 1000).toFixed(5);
  const batch = Buffer.alloc((due - sent) * length);
  for (let at = 0; sent < due; at += length) {
    const { bytes, numberAt, timeAt } = templates[sent % templates.length];
    batch.set(bytes, at);
    batch.write(String(++sent).padStart(8, '0'), at + numberAt);
    batch.write(time, at + timeAt);
  }
  client.stream.write(batch);
}
await client.endAsync();
