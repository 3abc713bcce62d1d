import { randomUUID } from 'node:crypto';
import { HivetopError } from '../../../errors.ts';
import {
  type Ack,
  commandLifeMs,
  type Order,
  type PoolCommand,
  type PoolStatus,
} from '../../../protocols/pool/protocol.ts';
import { waitFor } from '../../kit/wait-for.ts';

/** A status, and when on our clock its pool sent it. */
export type ReceivedStatus = { readonly status: PoolStatus; readonly at: number };

/** The way to the pools of one source. */
export type PoolChannel = {
  /** The latest status of every pool, or of just one. */
  read(id?: string): Promise<readonly ReceivedStatus[]>;
  send(id: string, command: PoolCommand): Promise<void>;
};

/** Five missed beats. */
const lateMs = 5000;
/** Past the command's life, so that one we have given up on cannot fire later. */
const answerMs = commandLifeMs + 1500;

export function isLate({ at }: ReceivedStatus): boolean {
  return Date.now() - at > lateMs;
}

export function poolLabel({ pool, host }: PoolStatus): string {
  return pool === null ? `the worker on ${host}` : `pool ${pool} on ${host}`;
}

/** Gives a pool an order, and resolves once it has carried it out. */
export async function command(channel: PoolChannel, id: string, order: Order, signal?: AbortSignal): Promise<Ack> {
  const [received] = await channel.read(id);
  if (!received) throw new HivetopError('its pool has gone');
  const label = poolLabel(received.status);
  const poolTime = received.status.time + (Date.now() - received.at);
  const sent = { ...order, id: randomUUID(), expires: Math.round(poolTime + commandLifeMs) };
  signal?.throwIfAborted();
  await channel.send(id, sent);
  const findAck = async (): Promise<Ack | undefined> =>
    (await channel.read(id))[0]?.status.acks?.find((candidate) => candidate.id === sent.id);
  const ack = await waitFor(findAck, { timeoutMs: answerMs, everyMs: 50, signal });
  if (!ack) throw new HivetopError(`${label} did not answer; the command has expired, and will not run later`);
  if (ack.error) throw new HivetopError(`${label} refused: ${ack.error}`);
  return ack;
}
