import { HivetopError } from '../../../../errors.ts';
import type { WorkerObservation } from '../../../../model/observation.ts';
import { isRefusal, type PlannedWrite, type Refusal } from '../../../../model/write.ts';
import { cleanName } from '../../../../text/clean.ts';
import { asFields } from '../../../../text/wire.ts';
import { askWorker, errorIn, namesakesOf, type Remote, reach } from './remote.ts';

const effects = {
  on: 'It publishes about three events for each task, with its arguments and result, until it is restarted.',
  off: 'It publishes no more task events, so errors and durations are unknown, to other monitors too.',
};

const says = (answers: readonly unknown[] = [], text: string): boolean =>
  answers.every((answer) => asFields(answer)?.ok === text);

/** Celery has no question for whether they are on, so a second request shows what the first one did. */
export async function planEvents(
  remote: Remote,
  observed: WorkerObservation,
  areOn: boolean,
): Promise<PlannedWrite | Refusal> {
  const worker = reach(remote, observed);
  if (isRefusal(worker)) return worker;
  const [node, namesakes] = [cleanName(worker.node), namesakesOf(remote, worker)];
  return {
    effects: [
      areOn ? effects.on : effects.off,
      ...(namesakes.length > 1 ? [`This holds for all ${namesakes.length} workers named ${node}.`] : []),
    ],
    async apply(signal) {
      const methods = areOn ? ['enable_events', 'enable_events'] : ['enable_events', 'disable_events'];
      const [first, second] = await askWorker(
        remote,
        worker,
        methods.map((method) => [method]),
        signal,
      );
      const error = errorIn(first);
      if (error) throw new HivetopError(`${node} sends no events at all (${error}); to have them, start it with -E`);
      if (!says(second, areOn ? 'task events already enabled' : 'task events disabled'))
        throw new HivetopError(
          areOn
            ? `${node} did not turn them on`
            : `${node} was started with task events on, and Celery cannot turn those off`,
        );
      for (const one of namesakes) one.noteEvents(areOn);
      return `${node} sends ${areOn ? '' : 'no '}task events`;
    },
  };
}
