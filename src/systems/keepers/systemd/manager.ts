import { HivetopError, RefusedError, SourceError } from '../../../errors.ts';
import type { CommandResult, Machine } from '../../../model/machine.ts';
import { cleanName } from '../../../text/clean.ts';
import { withDeadline } from '../../../time.ts';
import { parseUnits, properties, type Unit } from './units.ts';

export type Scope = 'system' | 'user';

const callDeadlineMs = 30_000;
/** Times are printed in the caller's zone. */
const env = { TZ: 'UTC', LC_ALL: 'C', SYSTEMD_COLORS: '0' } as const;

export function firstLine(text: string): string {
  return cleanName(text.trim().split('\n', 1)[0] ?? '').replace(/\.$/, '');
}

/** One machine's systemd, or one user's, through its own commands. */
export class Manager {
  /** `givenSignal` is the user's word on the stop signal. */
  constructor(
    readonly machine: Machine,
    readonly scope: Scope,
    readonly givenSignal: number | undefined,
  ) {}

  /** As the user would type it. */
  get command(): string {
    return this.scope === 'user' ? 'systemctl --user' : 'systemctl';
  }

  /** Takes names and patterns. A unit that is not installed is left out. */
  async show(names: readonly string[], signal: AbortSignal | undefined): Promise<Unit[]> {
    const words = ['systemctl', `--${this.scope}`, 'show', '--all', `--property=${properties}`, '--', ...names];
    const { code, stdout, stderr } = await this.run(words, signal);
    if (code !== 0) {
      const isAway = this.scope === 'user' && stderr.includes('connect to');
      const advice = isAway ? "; log in as the units' owner, or run loginctl enable-linger" : '';
      throw new SourceError(`systemctl: ${firstLine(stderr) || 'it was ended'}${advice}`);
    }
    return parseUnits(stdout, { stopSignal: this.givenSignal, toOurClock: (time) => this.machine.clock.toLocal(time) });
  }

  /** The unit as it is now. For actions, which have no deadline around each call. */
  async look(name: string, abort: AbortSignal | undefined): Promise<Unit | undefined> {
    return (await withDeadline(callDeadlineMs, (signal) => this.show([name], signal), abort))[0];
  }

  /** Runs a command that changes something. It never asks for a password. */
  async order(program: string, args: readonly string[], abort: AbortSignal | undefined): Promise<void> {
    const words = [program, `--${this.scope}`, '--no-ask-password', ...args];
    const { code, stderr } = await withDeadline(callDeadlineMs, (signal) => this.run(words, signal), abort);
    if (code === 0) return;
    if (/access denied|authentication required/i.test(stderr))
      throw new RefusedError('systemd denied access; run hivetop as root, or let this user manage the unit in polkit');
    throw new HivetopError(`${program}: ${firstLine(stderr)}`);
  }

  run(words: readonly string[], signal: AbortSignal | undefined): Promise<CommandResult> {
    return this.machine.run(words, { signal, env }).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'ENOENT') throw error;
      throw new RefusedError(`${this.machine.host} has no ${words[0]}; for another machine add --ssh HOST`);
    });
  }
}
