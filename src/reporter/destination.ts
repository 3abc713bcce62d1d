import { Console } from 'node:console';
import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { basename } from 'node:path';
import { describeError } from '../errors.ts';
import { levels } from '../model/log-entry.ts';
import { protocolVersion, type SelfReport, selfReportPrefix } from '../protocols/pool/protocol.ts';
import { openBroker } from '../publish/broker.ts';
import { LogRing } from '../publish/log-ring.ts';
import type { Publishable } from '../publish/outlet.ts';
import { Publisher } from '../publish/publisher.ts';
import { RateMeter } from '../rate-meter.ts';
import { cleanName, cleanText, maxTextLength } from '../text/clean.ts';
import type { LogLevel, ReporterOptions } from './types.ts';

/** Of our own, as an application may have replaced the global one. A reader that has gone does not make it throw. */
const streams = new Console(process.stdout, process.stderr);
const print = (line: string): void => streams.log('%s', line);
const notify = (text: string): void => streams.error('hivetop: %s', text);

/** Where a reporter's figures and entries go. */
type Destination = {
  report(report: SelfReport, draining: boolean): void;
  /** `fields` is a JSON object, or empty. */
  log(level: LogLevel, message: string, fields: string): void;
  close(): Promise<void>;
};

/** Standard output reaches the pool through any wrapper: npm, a shell script, docker run. */
export function toOutput(underPool: boolean): Destination {
  return {
    // The line feed in front ends a line that the worker has left open.
    report: (report) => void (underPool && print(`\n${selfReportPrefix}${JSON.stringify(report).slice(1)}`)),
    log(level, message, fields) {
      const line = JSON.stringify({ level, msg: message });
      const whole = fields ? `${fields.slice(0, -1)},${line.slice(1)}` : line;
      // The pool cuts a long line, and what matters most must come before the cut.
      const willBeCut = underPool && whole.length > maxTextLength;
      print(willBeCut ? JSON.stringify({ level, msg: `${message} ${fields}`.trimEnd() }) : whole);
    },
    close: () => new Promise((resolve) => process.stdout.write('', () => resolve())),
  };
}

export function toBroker(url: string, options: ReporterOptions): Destination {
  const service = cleanName(options.name ?? basename(process.argv[1] ?? 'worker').replace(/\.\w+$/, ''));
  const { pid } = process;
  const host = hostname();
  let latest = { report: {} as SelfReport, draining: false };
  const subject: Publishable = {
    id: randomBytes(8).toString('hex'),
    logs: new LogRing(),
    listeners: new Set(),
    status() {
      const worker = {
        ...latest.report,
        id: String(pid),
        pid,
        startedAt: Math.round(performance.timeOrigin),
        state: latest.draining ? 'draining' : 'running',
        cpuPercent,
        memoryBytes: process.memoryUsage.rss(),
      } as const;
      const services = [{ name: service, queues: options.queues ?? [], workers: [worker] }];
      return { v: protocolVersion, id: subject.id, host, pool: null, time: Date.now(), services };
    },
  };
  const cpu = new RateMeter(2000);
  let cpuPercent: number | null = null;
  // Monitoring that is set up wrongly must not take the worker down.
  const publisher = openBroker(url, { tls: options.tls ?? {}, maxLogMb: options.maxLogMb }).then(
    (broker) => new Publisher(subject, broker, notify),
    (error) => void notify(`the reporter cannot publish: ${describeError(error)}`),
  );
  return {
    report(report, draining) {
      const { user, system } = process.cpuUsage();
      cpuPercent = cpu.add((user + system) / 10_000);
      latest = { report, draining };
      for (const listener of subject.listeners) listener();
    },
    log(level, text, fields) {
      const message = cleanText(fields ? `${text} ${fields}` : text);
      subject.logs.add({
        time: Date.now(),
        level: levels[level] ?? levels.info,
        service,
        host,
        pool: null,
        pid,
        message,
      });
    },
    close: async () => (await publisher)?.close(),
  };
}
