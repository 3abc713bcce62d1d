import { maxIntervalSeconds } from '../config/settings.ts';

/** One record per flag: parsing, help, completion and the manual all come from it. */
export type Flag = {
  readonly type: 'boolean' | 'string' | 'number';
  readonly summary: string;
  readonly short?: string;
  /** Other long spellings, without the dashes. */
  readonly aliases?: readonly string[];
  /** The value's name in help: SECONDS. */
  readonly value?: string;
  readonly default?: number | string;
  readonly multiple?: true;
  readonly choices?: readonly string[];
  /** Numbers are never negative. */
  readonly whole?: true;
  readonly min?: number;
  readonly max?: number;
};

/** Keyed in camel case: `dryRun` is --dry-run. */
export type Flags = Readonly<Record<string, Flag>>;

type Scalar<F extends Flag> = F['type'] extends 'number' ? number : string;

export type FlagValues<F extends Flags> = {
  readonly [K in keyof F]: F[K]['type'] extends 'boolean'
    ? boolean
    : F[K] extends { multiple: true }
      ? readonly Scalar<F[K]>[]
      : F[K] extends { default: unknown }
        ? Scalar<F[K]>
        : Scalar<F[K]> | undefined;
};

export type Invocation<F extends Flags> = {
  readonly flags: FlagValues<F>;
  /** The first word, for a command that has `verbs`. */
  readonly verb: string;
  /** The other words ahead of `--`. */
  readonly operands: readonly string[];
  /** The words after `--`. */
  readonly rest: readonly string[];
};

/** Every command's file is loaded at every start, so a `run` that needs much code puts it behind `import()`. */
export type Command<F extends Flags = Flags> = {
  readonly name: string;
  readonly summary: string;
  /** What follows the name: "[SOURCE…]". */
  readonly usage: string;
  readonly verbs?: readonly string[];
  readonly flags: F;
  readonly examples: readonly string[];
  /** Gives the exit code. A HivetopError becomes one line on stderr and its own code. */
  run(invocation: Invocation<F>): Promise<number>;
};

export function defineCommand<const F extends Flags>(command: Command<F>): Command {
  return command as unknown as Command;
}

/** Taken by every command. */
export const commonFlags = {
  context: { type: 'string', value: 'NAME', summary: 'use this context of the config file' },
  dotenv: { type: 'string', value: 'FILE', summary: "add the Redis servers of an application's .env file" },
  ssh: {
    type: 'string',
    value: 'DESTINATION',
    multiple: true,
    summary: 'reach the sources through this host, with your own ssh; repeat it for more',
  },
  readOnly: { type: 'boolean', summary: 'refuse every write' },
  interval: {
    type: 'number',
    min: 1,
    max: maxIntervalSeconds,
    value: 'SECONDS',
    summary: 'poll no more often than this, as for a metered server',
  },
  insecure: { type: 'boolean', summary: "do not check the server's certificate" },
  ca: { type: 'string', value: 'FILE', summary: 'trust this certificate authority' },
  cert: { type: 'string', value: 'FILE', summary: 'client certificate' },
  key: { type: 'string', value: 'FILE', summary: 'its private key' },
} as const satisfies Flags;

export type CommonFlags = FlagValues<typeof commonFlags>;
