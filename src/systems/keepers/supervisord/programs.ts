import { createHash } from 'node:crypto';
import { getOrAdd, groupBy } from '../../../collections.ts';
import type { Refusal } from '../../../model/write.ts';
import { refuseUnseenWrapper } from '../../../process/stop/wrappers.ts';
import { asAmount, asFields, asText } from '../../../text/wire.ts';
import { type Command, readCommand } from '../../profiles/command.ts';
import { addressOf, type Slot } from './slots.ts';

type CommandFacts = {
  readonly command: Command;
  /** Tells whether two command lines are the same, without keeping either. */
  readonly commandHash: string;
  /** Why a signal to the slot's own process may miss the worker. */
  readonly wrapperRefusal: Refusal | null;
};

/** How a slot is set up. Old versions of Supervisord tell none of it. */
export type Program = CommandFacts & {
  readonly stopSignal: number;
  readonly stopWaitSec: number;
  readonly startSec: number;
  /** `stopasgroup` is not told, but it sets this too. */
  readonly killsGroup: boolean;
  readonly redirectsStderr: boolean;
};

/** By the slot's address. */
export function parsePrograms(value: unknown): Map<string, Program> {
  const programs = new Map<string, Program>();
  const byLine = new Map<string, CommandFacts>();
  for (const entry of Array.isArray(value) ? value : []) {
    const info = asFields(entry) ?? {};
    const stopSignal = asAmount(info.stopsignal);
    if (!stopSignal) continue;
    const line = asText(info.command);
    programs.set(addressOf(info), {
      ...getOrAdd(byLine, line, () => ({
        command: readCommand(line),
        commandHash: createHash('sha256').update(line).digest('base64'),
        wrapperRefusal: refuseUnseenWrapper(line),
      })),
      stopSignal,
      stopWaitSec: asAmount(info.stopwaitsecs) ?? 0,
      startSec: asAmount(info.startsecs) ?? 0,
      killsGroup: info.killasgroup === true,
      redirectsStderr: info.redirect_stderr === true,
    });
  }
  return programs;
}

const lastNumber = /[-_.]?(\d+)(?=\D*$)/;

/**
 * The program of each slot, by address. Supervisord does not tell it. Slots whose names differ only in a number are
 * taken for the `numprocs` of one program if they show two signs of that, which `shard1` and `shard2` do not.
 */
export function programNames(slots: readonly Slot[], programs: ReadonlyMap<string, Program>): Map<string, string> {
  const stemOf = ({ group, name }: Slot): string => name.replace(lastNumber, '') || group;
  const names = new Map<string, string>();
  for (const alike of groupBy(slots, (slot) => `${slot.group}:${stemOf(slot)}`).values()) {
    const first = alike[0] as Slot;
    const numbers = alike.map(({ name }) => lastNumber.exec(name)?.[1] ?? '');
    const hashes = new Set(alike.map(({ address }) => programs.get(address)?.commandHash ?? address));
    const signs = [
      numbers.some((number) => /^0+$/.test(number)),
      numbers.some((number) => /^0\d/.test(number)),
      stemOf(first) === first.group,
      hashes.size === 1,
    ];
    const isOne = alike.length > 1 && !numbers.includes('') && signs.filter(Boolean).length >= 2;
    for (const slot of alike) names.set(slot.address, isOne ? stemOf(slot) : slot.name);
  }
  return names;
}
