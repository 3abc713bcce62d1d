import { homedir } from 'node:os';
import { join } from 'node:path';

/** Where hivetop keeps what it must remember between runs. */
export function stateFolder(): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'hivetop');
}
