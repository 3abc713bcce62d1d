import { inspect } from 'node:util';
import { describeError } from '../errors.ts';
import { beatMs } from '../protocols/pool/protocol.ts';
import { sleep } from '../time.ts';
import { toBroker, toOutput } from './destination.ts';
import { JobMeter } from './job-meter.ts';
import type { Reporter, ReporterOptions } from './types.ts';

export type { LogLevel, Reporter, ReporterOptions } from './types.ts';

function showValue(_key: string, value: unknown): unknown {
  if (value instanceof Error) return value.stack ?? value.message;
  return typeof value === 'bigint' ? String(value) : value;
}

/** Logging never throws, not even for fields that refer to themselves. */
function showFields(fields: object | undefined): string {
  try {
    const json = JSON.stringify(fields, showValue);
    return json?.startsWith('{"') ? json : '';
  } catch {
    return JSON.stringify({ fields: inspect(fields, { breakLength: Number.POSITIVE_INFINITY }) });
  }
}

function measured(meter: JobMeter, handler: (...args: never[]) => unknown): typeof handler {
  function job(this: unknown, ...args: never[]): unknown {
    const begunAt = meter.begin();
    let result: unknown;
    try {
      result = handler.apply(this, args);
    } catch (error) {
      meter.end(begunAt, true);
      throw error;
    }
    if (typeof (result as PromiseLike<unknown> | null | undefined)?.then !== 'function') {
      meter.end(begunAt, false);
      return result;
    }
    return (result as PromiseLike<unknown>).then(
      (value) => {
        meter.end(begunAt, false);
        return value;
      },
      (error) => {
        meter.end(begunAt, true);
        throw error;
      },
    );
  }
  // Some job libraries decide what to pass by how many parameters a handler has.
  return Object.defineProperty(job, 'length', { value: handler.length });
}

/** Reports this process as a worker. Call it once. */
export function reporter(options: ReporterOptions = {}): Reporter {
  const { HIVETOP_SERVICE, HIVETOP_STOP_SIGNAL, HIVETOP_TO } = process.env;
  const { to = HIVETOP_TO, concurrency = 1 } = options;
  if (!(concurrency >= 1)) throw new RangeError('concurrency must be a number of 1 or more');
  const destination = to && !HIVETOP_SERVICE ? toBroker(to, options) : toOutput(Boolean(HIVETOP_SERVICE));
  const hooks: (() => unknown)[] = [];
  let hasWrapped = false;
  let draining = false;
  let closed: Promise<void> | undefined;

  const meter = new JobMeter(concurrency, report);
  const timer = setInterval(report, beatMs).unref();
  report();
  // The pool learns from the last report whether a job was cut.
  if (HIVETOP_SERVICE) process.on('exit', report);

  function report(): void {
    // A process that wraps no handler has no figures, and zeros would take the place of its pool's.
    const figures = hasWrapped ? meter.figures() : {};
    if (!closed) destination.report({ pid: process.pid, drains: hooks.length > 0, ...figures }, draining);
  }

  function close(): Promise<void> {
    clearInterval(timer);
    if (HIVETOP_SERVICE) report();
    closed ??= destination.close();
    return closed;
  }

  async function drain(): Promise<void> {
    if (draining) return;
    draining = true;
    report();
    const outcomes = await Promise.allSettled(hooks.map(async (hook) => hook()));
    const failures = outcomes.filter((outcome) => outcome.status === 'rejected');
    for (const { reason } of failures) destination.log('error', `the drain hook failed: ${describeError(reason)}`, '');
    // The pause also lets the caller of the last job acknowledge it.
    do await sleep(50);
    while (meter.active > 0);
    await close();
    process.exit(failures.length > 0 ? 1 : 0);
  }

  return {
    wrap(handler) {
      if (!hasWrapped) {
        hasWrapped = true;
        report();
      }
      return measured(meter, handler) as typeof handler;
    },
    log: (level, message, fields) => destination.log(level, String(message), showFields(fields)),
    onDrain(hook) {
      if (hooks.push(hook) > 1) return;
      for (const signal of HIVETOP_STOP_SIGNAL ? [HIVETOP_STOP_SIGNAL] : ['TERM', 'INT'])
        process.on(`SIG${signal}`, drain);
      report();
    },
    get draining() {
      return draining;
    },
    close,
  };
}
