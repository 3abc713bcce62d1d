import { randomUUID } from 'node:crypto';
import { startHemera, startNats, subscribe } from '../support/hemera.ts';
import { describeTruth } from '../support/truth.ts';

describeTruth('Hemera', async () => {
  const nats = await startNats();
  await startHemera(nats);
  const { socket } = await subscribe(nats.port);
  function submit({ ms, fails }) {
    const pattern = { topic: 'math', cmd: 'work', ms, fail: fails };
    const request = { id: randomUUID(), type: 'request' };
    const body = JSON.stringify({ pattern, meta: {}, delegate: {}, trace: {}, request });
    socket.write(`PUB math _INBOX.${request.id} ${body.length}\r\n${body}\r\n`);
  }
  return { sources: [`${nats.url}&listen=1`], submit, workers: 1, gives: ['jobsPerSec', 'errorsPerSec', 'workers'] };
});
