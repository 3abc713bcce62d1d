import { constants } from 'node:os';
import { json } from 'node:stream/consumers';
import { OutputMatcher } from '../process/output/patterns.ts';
import { ProcessList } from '../process/process-list.ts';
import { sendSignal } from '../process/signals.ts';
import type { GuardedWorker } from './guardian.ts';
import { IdleStop } from './idle-stop.ts';
import { reopenPipes } from './pipes.ts';
import { WorkerOutput } from './worker-output.ts';
import { stopOptions, WorkerStop } from './worker-stop.ts';

/* Stops the workers of a pool that was killed. It reads their output meanwhile, so that no job waits to print. */

const processes = new ProcessList();

async function stopOrphan({ pid, signal, killAfter, idle, progress }: GuardedWorker): Promise<void> {
  const pipes = reopenPipes(process.platform === 'linux' ? processes.inGroup(pid).map((stat) => stat.pid) : []);
  const sink = { redact: (line: string) => line, lines() {}, entry() {} };
  const output = new WorkerOutput(new OutputMatcher({ idle: idle?.pattern }), sink);
  for (const name of ['stdout', 'stderr'] as const) {
    pipes[name]?.socket.on('error', () => {}).on('data', (piece) => idle && output.take(name, piece));
  }
  // The pool may have died while it held the worker frozen.
  sendSignal(-pid, constants.signals.SIGCONT);
  const stop = new WorkerStop(pid, {
    stop: stopOptions(signal),
    idle: idle && pipes.stdout && !progress ? new IdleStop(idle.writer, pid, pipes, output) : undefined,
    earlier: progress,
  });
  if (killAfter !== undefined) setTimeout(() => stop.kill(), killAfter * 1000);
  await stop.done;
}

process.title = 'hivetop-guardian';
await Promise.allSettled(((await json(process.stdin)) as GuardedWorker[]).map(stopOrphan));
process.exit();
