import { unique } from '../../../collections.ts';
import { HivetopError } from '../../../errors.ts';
import type { PlannedWrite, Refusal } from '../../../model/write.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatList, plural } from '../../../text/format.ts';
import { waitFor } from '../../kit/wait-for.ts';
import { sendCommand } from './commands.ts';
import type { Installation } from './installation.ts';
import { isMaster, type Process } from './roster.ts';

const timeoutMs = 15_000;

function isListening(one: Process): boolean {
  return !one.isSilent && (isMaster(one) || one.phase === 'beating');
}

function namesOf(processes: readonly Process[]): string {
  return formatList(
    processes.map(({ name }) => cleanName(name)),
    4,
  );
}

/** A master passes either command on to its supervisors. While it is paused, it starts none again. */
export function planPause(
  installation: Installation,
  targets: readonly Process[],
  pauses: boolean,
): PlannedWrite | Refusal {
  const { space, roster } = installation;
  const deaf = targets.filter((one) => !isListening(one));
  if (deaf.length > 0) return { refusal: `${namesOf(deaf)} has no heartbeat, and takes no command` };
  const chosen = new Set(targets);
  const emptied = roster.masters.filter(
    (master) =>
      !pauses && master.isPaused && roster.supervisorsOf(master).every((one) => chosen.has(one) || !one.isPaused),
  );
  const told = unique([...targets, ...emptied]);
  const affected = unique(
    told.flatMap((one): Process[] => (isMaster(one) ? [one, ...roster.supervisorsOf(one).filter(isListening)] : [one])),
  );
  const [word, command] = pauses ? (['paused', 'Pause'] as const) : (['running', 'ContinueWorking'] as const);
  if (affected.every(({ isPaused }) => isPaused === pauses))
    return { refusal: `${namesOf(targets)} is ${word} already` };
  return {
    effects: pauses
      ? [
          `Pause ${namesOf(told)}: the workers finish the jobs in hand, and take no new ones.`,
          'The pause ends when Horizon restarts.',
        ]
      : [`Let the workers of ${namesOf(told)} take jobs again.`],
    async apply(signal) {
      await Promise.all(told.map((one) => sendCommand(space, one, command)));
      let left = affected;
      const look = async (): Promise<boolean> => {
        const now = await Promise.all(left.map((one) => roster.reread(one)));
        left = left.filter((_, at) => now[at]?.isPaused !== pauses);
        return left.length === 0;
      };
      if (await waitFor(look, { timeoutMs, everyMs: 250, signal }))
        return `${plural(affected.filter((one) => !isMaster(one)).length, 'supervisor')} ${word}`;
      throw new HivetopError(
        `${namesOf(left)} was not seen to be ${word}; the command may still be taken for up to a minute`,
      );
    },
  };
}

/** Horizon pauses supervisors, not queues, so their other queues follow. */
export function planQueuePause(installation: Installation, queue: string, pauses: boolean): PlannedWrite | Refusal {
  const { services, labels, space } = installation;
  const supervisors = services.supervisorsOf(queue);
  if (supervisors.length === 0)
    return { refusal: `no supervisor serves queue ${labels.queue(queue)}, and Horizon pauses only supervisors` };
  const write = space.link.writeRefusal() ?? planPause(installation, supervisors, pauses);
  const others = unique(supervisors.flatMap(({ queues }) => queues)).filter((name) => name !== queue);
  if ('refusal' in write || others.length === 0) return write;
  const stopped = others.filter((name) =>
    services.supervisorsOf(name).every((one) => one.isPaused || supervisors.includes(one)),
  );
  const list = (names: readonly string[]): string => formatList(names.map(labels.queue));
  return {
    ...write,
    effects: [...write.effects, `They also serve ${list(others)}.`],
    downtime: pauses && stopped.length > 0 ? `${list(stopped)} would be paused too` : undefined,
  };
}
