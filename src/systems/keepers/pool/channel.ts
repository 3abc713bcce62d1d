import { randomUUID } from 'node:crypto';
import { HivetopError } from '../../../errors.ts';
import {
  type Ack,
  commandLifeMs,
  type Order,
  type PoolCommand,
  type PoolStatus,
} from '../../../protocols/pool/protocol.ts';
import { pause } from '../../../time.ts';

/** A status, and when on our clock its pool sent it. */
export type ReceivedStatus = { readonly status: PoolStatus; readonly at: number };

/** The way to the pools of one source. */
export type PoolChannel = {
  /** The latest word of every pool, or of just one. */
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
  const [heard] = await channel.read(id);
  if (!heard) throw new HivetopError('its pool has gone');
  const label = poolLabel(heard.status);
  const poolTime = heard.status.time + (Date.now() - heard.at);
  const sent = { ...order, id: randomUUID(), expires: Math.round(poolTime + commandLifeMs) };
  const deadline = performance.now() + answerMs;
  signal?.throwIfAborted();
  await channel.send(id, sent);
  for (;;) {
    const overdue = performance.now() > deadline;
    const ack = (await channel.read(id))[0]?.status.acks?.find((candidate) => candidate.id === sent.id);
    if (ack?.error) throw new HivetopError(`${label} refused: ${ack.error}`);
    if (ack) return ack;
    if (overdue) throw new HivetopError(`${label} did not answer; the command has expired, and will not run later`);
    await pause(50, signal);
  }
}
