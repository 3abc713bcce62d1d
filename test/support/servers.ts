import { chmodSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { freePort, start, startServer, tempDir } from './processes.ts';

export async function startRedis(extraArgs = []) {
  const port = await freePort();
  const args = ['--port', port, '--bind', '127.0.0.1', '--save', '', '--dir', tempDir(), ...extraArgs].map(String);
  return Object.assign(await startServer('redis-server', args, port), { url: `redis://127.0.0.1:${port}` });
}

/** `config` holds more lines of mosquitto.conf, for the first listener and after it. */
export async function startMosquitto(config = 'allow_anonymous true') {
  const port = await freePort();
  const file = join(tempDir(), 'mosquitto.conf');
  writeFileSync(file, `user ${userInfo().username}\nset_tcp_nodelay true\nlistener ${port} 127.0.0.1\n${config}\n`);
  return Object.assign(await startServer('mosquitto', ['-c', file], port), { url: `mqtt://127.0.0.1:${port}` });
}

/** A self-signed certificate for 127.0.0.1, which is also its own authority. */
export async function makeCertificate() {
  const dir = tempDir();
  const [cert, key] = [join(dir, 'cert.pem'), join(dir, 'key.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost';
  const names = 'subjectAltName=IP:127.0.0.1,DNS:localhost';
  const openssl = start('openssl', [...request.split(' '), '-addext', names, '-out', cert, '-keyout', key]);
  if ((await openssl.exited) !== 0) throw new Error(openssl.stderr);
  chmodSync(key, 0o600);
  return { ca: cert, cert, key };
}
