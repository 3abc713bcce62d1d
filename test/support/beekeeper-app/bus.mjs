// The protocol as a Beekeeper process speaks it. It shares no code with hivetop, so a mistake there cannot hide here.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import mqtt from 'mqtt';

export function readConfig(name) {
  return JSON.parse(readFileSync(join(process.env.BEEKEEPER_CONFIG_DIR, name), 'utf8'));
}

export function tokenOf(bus, name) {
  return createHash('md5')
    .update(name + (bus.auth_salt ?? bus.bus_id))
    .digest('base64')
    .replace(/=+$/, '');
}

export function rpc(fields) {
  return JSON.stringify({ jsonrpc: '2.0', ...fields });
}

/** Perl writes the keys of each hash in another order. */
export function shuffled(fields) {
  const entries = Object.entries(fields).map((entry) => [Math.random(), entry]);
  return Object.fromEntries(entries.sort(([a], [b]) => a - b).map(([, entry]) => entry));
}

export function connectBus(bus, options = {}) {
  const { host, port, username, password } = bus;
  return mqtt.connectAsync({ host, port, username, password, protocolVersion: 5, writeCache: false, ...options });
}

export function topicOf(kind, bus, name) {
  return `${kind}/${bus.bus_role}/${name.replaceAll('.', '/')}`;
}

export function tellSupervisor(client, bus, method, params, qos = 1) {
  const properties = {
    userProperties: { auth: tokenOf(bus, 'BKPR_SYSTEM') },
    responseTopic: `priv/${client.options.clientId}`,
  };
  const payload = rpc({ method: `_bkpr.supervisor.${method}`, params });
  return client.publishAsync(topicOf('req', bus, '_bkpr.supervisor'), payload, { qos, properties });
}

/** Shop::Cart::Worker logs as shop-cart, and the test services take calls as shop.cart. */
export function logNameOf(workerClass) {
  return workerClass
    .toLowerCase()
    .replaceAll('::', '-')
    .replace(/-worker$/, '');
}
