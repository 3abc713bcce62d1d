import { HivetopError } from '../../../errors.ts';
import { describeRedisError, tryReply } from '../../../transports/redis/replies.ts';
import type { Keyspace } from './keyspace.ts';
import { isMaster, type Process } from './roster.ts';

/** Horizon builds whatever class a command names, so no other is ever sent. */
export type Command = 'Pause' | 'ContinueWorking' | 'Terminate';
export type CommandOptions = { readonly status?: number };

/** Horizon's own commands never expire. */
const lifetimeSec = 60;

/** Each master and supervisor takes its commands from a list, once a second. Nothing replies. */
export async function sendCommand(
  space: Keyspace,
  target: Process,
  name: Command,
  options: CommandOptions = {},
): Promise<void> {
  const key = space.key(`commands:${isMaster(target) ? 'master:' : ''}${target.name}`);
  const command = JSON.stringify({ command: `Laravel\\Horizon\\SupervisorCommands\\${name}`, options });
  try {
    if ((await space.client.lindex(key, -1)) === command) return;
    await space.client.rpush(key, command);
  } catch (error) {
    throw new HivetopError(`cannot send ${name}: ${describeRedisError(error)}`);
  }
  await tryReply(space.client.expire(key, lifetimeSec));
}
