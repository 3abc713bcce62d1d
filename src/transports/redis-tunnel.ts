import { connect, type Socket } from 'node:net';
import { type ConnectionOptions, connect as connectTls } from 'node:tls';
import { AbstractConnector, type RedisOptions } from 'ioredis';
import type { Machine } from '../model/machine.ts';
import { socketOptions } from './sockets.ts';

/** Makes a client, and each node of a cluster, connect through `machine`. Its host stays what the certificate must name. */
export function tunnelOptions(machine: Machine | undefined): Pick<RedisOptions, 'Connector'> {
  if (!machine || machine.isLocal) return {};
  const reach = machine.reach.bind(machine);

  class Connector extends AbstractConnector {
    readonly #options: RedisOptions;

    constructor(options: unknown) {
      super(0);
      this.#options = options as RedisOptions;
    }

    async connect(): Promise<Socket> {
      this.connecting = true;
      const { path, host = '', port = 0 } = this.#options;
      const place = socketOptions(await reach(path ? { socketPath: path } : { host, port }));
      if (!this.connecting) throw new Error('Connection is closed.');
      const { tls } = this.#options;
      const socket = tls ? connectTls({ ...(tls as ConnectionOptions), ...place }) : connect(place);
      this.stream = socket.once('error', (error) => {
        this.firstError = error;
      });
      return socket;
    }
  }

  return { Connector };
}
