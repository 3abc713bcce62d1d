import { exitCodes } from '../errors.ts';
import type { Rollout } from '../operations/restart/rollout.ts';
import type { StepProgress } from '../operations/restart/step.ts';
import { exitQuietlyAfterHangUp } from '../terminal.ts';
import { formatClock } from '../text/format.ts';
import { askLine, printEvent } from './confirm.ts';
import { print, tell } from './output.ts';

const stopSignals = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

function printStep({ service, worker, replacement, phase, note }: StepProgress, json: boolean): void {
  if (json) printEvent('step', { service, worker, replacement, phase, note });
  else
    print(
      `${formatClock(Date.now())}  ${phase.padEnd(8)}  ${service} ${worker}${replacement ? ` -> ${replacement}` : ''}${note ? `  ${note}` : ''}`,
    );
}

async function askAboutStuck(
  rollout: Rollout,
  { id, worker, choices }: StepProgress,
  cancel: AbortSignal,
): Promise<void> {
  for (;;) {
    const answer = await askLine(`${worker}: ${choices.join(', ')}? `, cancel);
    if (answer === null) return rollout.stop();
    // Killing takes the whole word.
    const choice = choices.find((word) => word === answer || (word !== 'kill' && word[0] === answer));
    if (choice) return rollout.choose(id, choice);
  }
}

/** Prints a line for each change until the rollout ends. Gives the exit code. */
export async function followRollout(rollout: Rollout, json: boolean, canAsk: boolean): Promise<number> {
  const stopping = new AbortController();
  const shown = new Map(rollout.progress.steps.map((step) => [step.id, step]));
  let questions = Promise.resolve();
  rollout.subscribe(() => {
    for (const step of rollout.progress.steps) {
      const before = shown.get(step.id);
      if (before?.phase === step.phase && (before.note === step.note || step.note === '')) continue;
      shown.set(step.id, step);
      printStep(step, json);
      if (step.phase === 'stuck' && canAsk && !stopping.signal.aborted) {
        questions = questions.then(() => askAboutStuck(rollout, step, stopping.signal));
      }
    }
  });
  exitQuietlyAfterHangUp();
  for (const signal of stopSignals) {
    process.on(signal, () => {
      if (stopping.signal.aborted && signal === 'SIGINT') process.exit(exitCodes.interrupted);
      tell('Stopping after the worker in hand. Ctrl-C again leaves at once.');
      stopping.abort();
      rollout.stop();
    });
  }
  const { exitCode, ...summary } = await rollout.done;
  if (json) printEvent('summary', summary);
  else print(summary.lines.join('\n'));
  return exitCode;
}
