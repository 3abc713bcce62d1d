import { once } from 'node:events';
import { connect } from 'node:net';
import { fileURLToPath } from 'node:url';
import { eventually, freePort, onCleanup, start, startServer } from './processes.ts';

const script = fileURLToPath(new URL('../hemera/service.cjs', import.meta.url));

export async function startNats(extraArgs = []) {
  const [port, monitorPort] = [await freePort(), await freePort()];
  const args = ['-a', '127.0.0.1', '-p', port, '-m', monitorPort, ...extraArgs].map(String);
  const server = await startServer('nats-server', args, port);
  const monitor = async (path) => (await fetch(`http://127.0.0.1:${monitorPort}/${path}`)).json();
  return Object.assign(server, {
    monitorPort,
    url: `nats://127.0.0.1:${port}?monitor=${monitorPort}`,
    monitor,
    /** The ids of the connections that serve a topic, oldest first. NATS lists them in no fixed order. */
    async members(topic) {
      const { subscriptions_list: all = [] } = await monitor(`subsz?subs=1&test=${topic}`);
      return all
        .filter(({ qgroup }) => qgroup)
        .map(({ cid }) => cid)
        .sort((a, b) => a - b);
    },
  });
}

/**
 * A real Hemera process. `fixture` picks the version: `latest` (7), `controlplane` (4) or `stats` (1).
 * Its plugins are doubles, but for hemera-stats on version 1. To use real ones, set HEMERA_PLUGINS to a folder
 * from whose subfolders `latest` and `controlplane` they can be required.
 */
export async function startHemera({ port }, setup = {}) {
  const whole = { fixture: 'latest', topics: ['math'], url: `nats://127.0.0.1:${port}`, ...setup };
  const handle = start(process.execPath, [script], { env: { HEMERA_SETUP: JSON.stringify(whole) } });
  await eventually(() => {
    if (!handle.stdout.includes('ready')) throw new Error(`Hemera did not start: ${handle.stderr}`);
    return true;
  });
  return handle;
}

/** A bare client that only subscribes, each time to "SUBJECT" or "SUBJECT GROUP". */
export async function subscribe(port, ...subscriptions) {
  const socket = connect(port, '127.0.0.1').setEncoding('utf8');
  onCleanup(() => socket.destroy());
  const client = { socket, heard: '' };
  socket.on('error', () => socket.destroy()).on('data', (text) => (client.heard += text));
  socket.write(
    `CONNECT {"verbose":false}\r\n${subscriptions.map((words, id) => `SUB ${words} ${id}\r\n`).join('')}PING\r\n`,
  );
  while (!client.heard.includes('PONG')) await once(socket, 'data');
  return client;
}
