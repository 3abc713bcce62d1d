import { once } from 'node:events';
import { connect } from 'node:net';
import { freePort, onCleanup, startServer } from './processes.ts';

export async function startBeanstalkd(extraArgs = []) {
  const port = await freePort();
  const args = ['-l', '127.0.0.1', '-p', String(port), ...extraArgs];
  return Object.assign(await startServer('beanstalkd', args, port), { url: `beanstalk://127.0.0.1:${port}` });
}

/** A producer and worker that shares no code with the product. Bodies are Latin-1, so a character is a byte. */
export async function connectBeanstalkd(port) {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true }).setEncoding('latin1');
  await once(socket, 'connect');
  onCleanup(() => socket.destroy());
  const waiting = [];
  let buffered = '';
  socket.on('error', () => socket.destroy());
  socket.on('close', () => {
    for (const { reject } of waiting.splice(0)) reject(new Error('beanstalkd closed the connection'));
  });
  socket.on('data', (text) => {
    buffered += text;
    for (let end = buffered.indexOf('\r\n'); end >= 0; end = buffered.indexOf('\r\n')) {
      const words = buffered.slice(0, end).split(' ');
      const length = ['OK', 'FOUND', 'RESERVED'].includes(words[0]) ? Number(words.at(-1)) + 2 : 0;
      if (buffered.length < end + 2 + length) return;
      waiting.shift().resolve({ status: words[0], id: words[1], body: buffered.slice(end + 2, end + length) });
      buffered = buffered.slice(end + 2 + length);
    }
  });
  const send = (command) =>
    new Promise((resolve, reject) => {
      if (socket.destroyed) return reject(new Error('the connection to beanstalkd is closed'));
      waiting.push({ resolve, reject });
      socket.write(`${command}\r\n`, 'latin1');
    });
  const client = {
    send,
    close: () => socket.destroy(),
    /** Gives the job's id. */
    async put(tube, body = 'job', { delaySec = 0, priority = 1024 } = {}) {
      const put = `put ${priority} ${delaySec} 600 ${body.length}\r\n${body}`;
      return (await Promise.all([send(`use ${tube}`), send(put), send('use default')]))[1].id;
    },
    /** Puts a job and buries it. Gives its id. */
    async bury(tube, body = 'job') {
      const id = await client.put(tube, body);
      await Promise.all([send(`reserve-job ${id}`), send(`bury ${id} 1024`)]);
      return id;
    },
    async watchOnly(tube) {
      await send(`watch ${tube}`);
      if (tube !== 'default') await send('ignore default');
    },
    /** The reply to `stats`, `stats-tube NAME` or `stats-job ID`, or null. */
    async stats(command) {
      const { status, body } = await send(command);
      const pairs = [...body.matchAll(/^([\w-]+): "?(.*?)"?$/gm)];
      const values = pairs.map(([, key, value]) => [key, /^\d+$/.test(value) ? Number(value) : value]);
      return status === 'OK' ? Object.fromEntries(values) : null;
    },
  };
  return client;
}
