// Publishes numbered log entries of 100 bytes at a steady rate, cheaply enough to leave the CPU to the reader.
import { setTimeout as sleep } from 'node:timers/promises';
import packets from 'mqtt-packet';
import { connectBus, readConfig, rpc } from './bus.mjs';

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
const payload = rpc({ method: 'info', params: { ...params, tstamp: 'TTTTTTTTTTTTTT' } });
const template = packets.generate({ cmd: 'publish', topic: 'log/7/flood', payload, qos: 0 }, { protocolVersion: 5 });
const [numberAt, timeAt] = [template.indexOf('NNNNNNNN'), template.indexOf('"TTTT')];

const began = performance.now();
for (let sent = 0; sent < count; await sleep(2)) {
  const due = Math.min(count, Math.ceil(((performance.now() - began) * perSec) / 1000));
  template.write((Date.now() / 1000).toFixed(5), timeAt);
  const batch = Buffer.alloc((due - sent) * template.length, template);
  for (let at = numberAt; sent < due; at += template.length) batch.write(String(++sent).padStart(8, '0'), at);
  client.stream.write(batch);
}
await client.endAsync();
