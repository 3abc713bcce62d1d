import type { Command } from './command.ts';
import { check } from './commands/check.ts';
import { completion } from './commands/completion.ts';
import { config } from './commands/config.ts';
import { demo } from './commands/demo.ts';
import { exportCommand } from './commands/export.ts';
import { logs } from './commands/logs.ts';
import { queue } from './commands/queue.ts';
import { record } from './commands/record.ts';
import { restart } from './commands/restart.ts';
import { run } from './commands/run.ts';
import { scale } from './commands/scale.ts';
import { top } from './commands/top.ts';
import { worker } from './commands/worker.ts';

/** In the order of the help. The first is the default. */
export const commands: readonly Command[] = [
  top,
  logs,
  restart,
  scale,
  queue,
  worker,
  check,
  record,
  exportCommand,
  run,
  demo,
  config,
  completion(() => commands),
];
