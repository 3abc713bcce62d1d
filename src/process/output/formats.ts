import { levels } from '../../model/log-entry.ts';

/* What the common loggers print. A new logger should need a new row here, and no new code. */

const levelAliases = {
  fatal: ['ftl', 'fata', 'emerg', 'emergency', 'panic', 'pani', 'pnc'],
  critical: ['crit', 'dpanic'],
  error: ['err', 'erro', 'eror', 'severe'],
  warning: ['warn', 'wrn'],
  info: ['inf', 'information'],
  debug: ['dbg', 'debu', 'dbug', 'verbose', 'vrb', 'fine'],
  trace: ['trc', 'trac', 'trce', 'silly', 'finer', 'finest'],
} as const;

/** In lower case. */
export const levelWords: ReadonlyMap<string, number> = new Map([
  ...Object.entries(levels),
  ...Object.entries(levelAliases).flatMap(([name, aliases]) =>
    aliases.map((alias) => [alias, levels[name as keyof typeof levelAliases]] as const),
  ),
]);

/** Levels that only a row of `textFormats` can tell from other words. */
export const formatLevels: Readonly<Record<string, number>> = {
  F: levels.fatal,
  E: levels.error,
  W: levels.warning,
  I: levels.info,
  D: levels.debug,
  T: levels.trace,
  fail: levels.error,
  LOG: levels.info,
  Parse: levels.fatal,
  Deprecated: levels.warning,
};

const clock = String.raw`(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,:](?<fraction>\d{1,9}))?)?(?:\s?(?<half>[AP]M))?(?: ?(?<zone>Z|UTC|GMT|[+-]\d\d:?\d\d|[A-Z][a-z]+/[A-Z]\w+)\b)?`;
const monthName = '(?<month>Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)';

/** A date and a time, the commonest first. */
export const stampFormats: readonly RegExp[] = [
  String.raw`(?<year>\d{4})[-/](?<month>\d\d)[-/](?<day>\d\d)(?:[T ]| - )`, // ISO 8601, Go
  '', // Logback, Serilog, zerolog, pino-pretty
  String.raw`(?:[A-Z][a-z]{2} )?${monthName} +(?<day>\d\d?)(?:, (?<year>\d{4}))? `, // syslog, java.util.logging
  String.raw`(?<day>\d\d)[-/ ]${monthName}[-/ ](?<year>\d{4})[ :]`, // PHP, Tomcat, Django
  String.raw`(?<month>\d\d)/(?<day>\d\d)/(?<year>\d{4}),? `, // NestJS, .NET
  String.raw`(?<year>\d\d)/(?<month>\d\d)/(?<day>\d\d) `, // Log4j, as Spark sets it up
  String.raw`(?<=^[FEWI])(?<month>\d\d)(?<day>\d\d) `, // klog
].map((date) => new RegExp(date + clock, 'y'));

/**
 * Most loggers print a time, a level and tags in some order, which `readHeader` finds by itself.
 * These are the rest. Each matches the whole header.
 */
export const textFormats: readonly RegExp[] = [
  /^[DIWEFA], \[(?<time>\S+) #(?<pid>\d+)\] +(?<level>[A-Z]+) -- [^:]*: ?/, // Ruby's Logger
  /^(?<time>[\d-]{10} [\d:.]{15}) (?<level>[TDIWEF]) \[(?<pid>\d+):[^\]]*\] (?:.*? -- )?/, // Semantic Logger
  /^(?<time>(?<level>[FEWI])\d{4} \S+) +(?<pid>\d+) \S+\] /, // klog
  /^\[(?<time>[^\]]+)\] [\w.-]+\.(?<level>[A-Z]+): /, // Monolog
  /^\[(?<time>[^\]]+): (?<level>[A-Z]+)\/[^\]]+\] /, // Celery
  /^\[(?<time>[^\]]+)\] \[(?<pid>\d+)\] \[(?<level>[A-Z]+)\] /, // Gunicorn
  /^\[Nest\] (?<pid>\d+) +- (?<time>.+? [AP]M) +(?<level>[A-Z]+) /, // NestJS
  /^(?:(?<time>\d\S+(?: \d\S+)?) )?(?<level>trce|dbug|info|warn|fail|crit): \S+\[\d+\] ?/, // Microsoft.Extensions.Logging
  /^(?:\[(?<time>[^\]]+)\] )?(?=(?:PHP )?(?<level>Fatal|Parse|Warning|Notice|Deprecated)(?: error)?: )/, // PHP
  /^(?<level>DEBUG|INFO|WARNING|ERROR|CRITICAL):[\w.]+:/, // Python's default
  /^(?<time>[\d-]{10} [\d:]{8},\d{3})[:-](?:[\w.]+[:-])?(?<level>DEBUG|INFO|WARNING|ERROR|CRITICAL)[:-]/, // Python
  /^npm (?<level>error|warn|notice|ERR|WARN)!? /,
];

/** Where a header gives the pid: Sidekiq from 6, and before; pino-pretty; Spring Boot; syslog. */
export const pidFormats =
  /\bpid=(\d+)|\s(\d+) TID-|[A-Z] \((?:[^/)]*\/)?(\d+)(?: on \S+)?\):|\s(\d+) --- |[a-z]\[(\d+)\]:/;

/** The keys of JSON and logfmt records, the most telling first. A dot may also stand for nesting. */
export const recordKeys = {
  // Names come ahead of `level`, which Monolog fills with numbers of its own.
  level:
    'level_name levelname severity severity_text log.level lvl level Level LogLevel @l @level SeverityText level.name record.level.name',
  message: 'msg message event Message RenderedMessage @m MessageTemplate @mt @message Body record.message log',
  time: 'time timestamp @timestamp ts datetime asctime Timestamp @t timeMillis instant.epochSecond record.time.timestamp',
  pid: 'pid process.pid record.process.id',
  host: 'hostname host.hostname host.name',
} as const;

/** Pino and Bunyan count in tens from trace. */
export const numberedLevels = [levels.trace, levels.debug, levels.info, levels.warning, levels.error, levels.fatal];

/** One test in place of many, each of which must match from the start of the line. */
export function anyOf(...patterns: readonly RegExp[]): RegExp {
  return new RegExp(`^(?:${patterns.map(({ source }) => source.replace(/\(\?<\w+>/g, '(?:')).join('|')})`);
}

/** `TypeError: …`, `Error [ERR_CODE]: …`, `java.io.IOException`, `Net::ReadTimeout (…)`. */
export const exceptionLine =
  /^(?:Uncaught )?(?:[\w$\\]+(?:\.|::))*[\w$\\]*(?:Error|Exception)(?: \[\w+\]| \(\w+\))?(?::|$)/;

/** Warnings of Node, Python and Ruby. */
export const warningLine = /^(?:\(node:\d+\) (?:\[\w+\] )?|\S+:\d+: )?\w*[Ww]arning: /;

/** The first line of a trace that no logger has printed. With `until`, it takes every line up to one that matches. */
export const traceOpeners: readonly { readonly regex: RegExp; readonly until?: RegExp }[] = [
  { regex: /^(?:\S.*)?Traceback \(most recent call last\):$/, until: /^[^\s>]/ }, // Python
  { regex: /^ {2}\+ Exception Group Traceback / },
  { regex: /^(?:(?:file:\/\/)?\/\S+\.[cm]?[jt]sx?|node:\S+|\[(?:eval|stdin)\]):\d+$/, until: /^(?!\s*\^*$)/ }, // Node
  { regex: /^\S+:\d+:in [`'][^']*': / }, // Ruby
  { regex: /^Exception in thread / }, // Java
  { regex: /^Unhandled [Ee]xception[.:] / }, // .NET
  { regex: /^(?:panic|fatal error): |^thread '.*' panicked at / }, // Go, Rust
];

/** A frame of a stack. It shows that the lines since the last exception or logged error belong together. */
export const frameLine = anyOf(
  /^\s+(?:at|from) \S/, // Node, Java, .NET, Ruby
  /^\S+:\d+(?::in [`'][^']*')$/, // Ruby
  /^(?:Stack trace:|\[stacktrace\])$|^#\d+ (?:\{main\}|\[internal function\]|\S+\(\d+\): )/, // PHP
  /^(?:\[[^\]]+\] )?PHP (?:Stack trace:| +\d+\. )/, // Xdebug
  /^goroutine \d+ \[|^\s+\S+\.go:\d+/, // Go
);

/** Sidekiq logs a backtrace apart from its exception. The group is the thread that logged both. */
export const loggedFrame = /( pid=\d+ tid=\w+)[^:]*(?:::[^:]+)*: \S+:\d+:in [`'][^']*'$/;

/** Lines that are not indented, and yet go on with a trace. */
export const traceLine = anyOf(
  /^(?:During handling of the above exception|The above exception was the direct cause)/, // Python
  /^(?:\[SQL: |\[parameters: |\(Background on this error|(?:DETAIL|HINT|CONTEXT|LINE \d+): )/, // database errors
  /^(?:Node\.js v\d|Require stack:|- \/)/, // Node
  /^\S+:\d+:in [`']|^Did you mean\?/, // Ruby
  /^(?:Next [\w\\]+: |\[previous exception\])/, // PHP
  /^(?:Caused by|Suppressed): /, // Java
  /^--- End of /, // .NET
  /^(?:[\w/-]+\.[\w./*()[\]-]{1,200}(?:\(.*\))?$|panic\(|created by |exit status \d+$|\[signal )/, // Go
);

/** Lines that go on with any entry: closing brackets, and Node's advice after a warning. */
export const closingLine = /^\s*"?[\]})]+[,;]?(?: \[\])*$|^\(Use `node --trace-/;

/** The first of the two lines that java.util.logging prints. The second has the level. */
export const headerOnlyLine = /^[A-Z][a-z]{2} \d\d, \d{4} \S+\s[AP]M [\w.$]+ \S+$/;

/** What a collector puts ahead of each line of each writer: syslog, Docker Compose, Foreman, pm2, Kubernetes. */
export const writerPrefixes: readonly RegExp[] = [
  /^(?<time>[A-Z][a-z]{2} [ \d]\d [\d:]{8}|\d{4}-\d\d-\d\dT\S+) (?<host>[a-z][\w.-]*) (?<writer>[\w./()-]+)\[(?<pid>\d+)\]: /,
  /^(?:(?<time>[\d:]{8}) |\d+\|)?(?<writer>[a-z][\w.-]*[-_.]\d+|(?<=\|)[\w.-]+) *\| /,
  /^(?<time>\d{4}-\d\d-\d\dT\S+) (?<writer>stdout|stderr) [FP] /,
  /^\[pod\/(?<writer>[^\]]+)\] /,
];
