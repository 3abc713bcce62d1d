import * as v from 'valibot';
import { describeError } from '../errors.ts';
import { parseJsonFile, readTextFile } from '../text/json-file.ts';
import { Pattern } from '../text/pattern.ts';
import { suggestion } from '../text/suggest.ts';
import { maxIntervalSeconds } from './settings.ts';

const formatVersion = 1;

const text = v.pipe(v.string(), v.nonEmpty());
const positive = v.pipe(v.number(), v.gtValue(0, 'must be above 0'));
const percent = v.pipe(positive, v.maxValue(100));

const regex = v.pipe(
  text,
  v.rawCheck(({ dataset, addIssue }) => {
    try {
      if (dataset.typed) new Pattern(dataset.value);
    } catch (error) {
      addIssue({ message: `holds a mistake: ${describeError(error)}` });
    }
  }),
);

const source = v.pipe(text, v.regex(/^\s*(?:[a-z][a-z\d+-]*:\/\/|\$\{)/i, 'must be a URL such as redis://host:6379'));

/** Taken by each context, and at the top of the file for all of them. */
const tuning = {
  readOnly: v.exactOptional(v.boolean()),
  protected: v.exactOptional(v.boolean()),
  intervalSeconds: v.exactOptional(v.pipe(v.number(), v.minValue(1), v.maxValue(maxIntervalSeconds))),
  watchSeconds: v.exactOptional(v.pipe(v.number(), v.minValue(0), v.maxValue(86_400))),
  services: v.exactOptional(
    v.record(
      text,
      v.strictObject({
        drains: v.exactOptional(v.boolean()),
        queues: v.exactOptional(v.pipe(v.array(text), v.nonEmpty())),
      }),
    ),
  ),
  patterns: v.exactOptional(
    v.strictObject({
      ok: v.exactOptional(regex),
      fail: v.exactOptional(regex),
      start: v.exactOptional(regex),
      idle: v.exactOptional(regex),
    }),
  ),
  thresholds: v.exactOptional(
    v.strictObject({
      errorPercent: v.exactOptional(percent),
      loadPercent: v.exactOptional(percent),
      crashes: v.exactOptional(v.pipe(positive, v.integer())),
      waitSeconds: v.exactOptional(positive),
      jobSeconds: v.exactOptional(positive),
      failedJobs: v.exactOptional(v.nullable(v.pipe(v.number(), v.minValue(0), v.integer()))),
      memoryMiB: v.exactOptional(v.nullable(positive)),
    }),
  ),
  tls: v.exactOptional(
    v.strictObject({ ca: v.exactOptional(text), cert: v.exactOptional(text), key: v.exactOptional(text) }),
  ),
};

const context = v.strictObject({
  sources: v.pipe(
    v.union([source, v.array(source)]),
    v.transform((sources) => [sources].flat()),
    v.nonEmpty(),
  ),
  ssh: v.exactOptional(
    v.pipe(
      v.union([text, v.array(text)]),
      v.transform((names) => [names].flat()),
    ),
  ),
  recording: v.exactOptional(text),
  ...tuning,
});

const contextName = v.pipe(
  v.string(),
  v.regex(/^[\p{L}\p{N}_][\p{L}\p{N}_.-]{0,63}$/u, 'must be a name of up to 64 letters, digits, "_", "." and "-"'),
);

const version = v.optional(
  v.pipe(v.number(), v.value(formatVersion, `must be ${formatVersion}; a higher one needs a newer hivetop`)),
);

const config = v.pipe(
  v.strictObject({
    version,
    defaultContext: v.optional(text),
    contexts: v.optional(v.record(contextName, context), {}),
    ...tuning,
  }),
  v.forward(
    v.check(
      ({ defaultContext, contexts }) => defaultContext === undefined || Object.hasOwn(contexts, defaultContext),
      ({ input }) => `must name a context${suggestion(input.defaultContext ?? '', Object.keys(input.contexts))}`,
    ),
    ['defaultContext'],
  ),
);

export type Config = v.InferOutput<typeof config>;
export type Tuning = Pick<Config, keyof typeof tuning>;

export async function readConfig(file: string): Promise<Config> {
  const content = await readTextFile(file);
  // The version comes first: a newer file's keys would otherwise be reported as mistakes.
  parseJsonFile(file, content, v.object({ version }));
  return parseJsonFile(file, content, config);
}
