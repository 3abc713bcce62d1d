export const exitCodes = { done: 0, failed: 1, usage: 2, source: 3, interrupted: 130 } as const;

/** An expected failure: its message is one line for the user, shown without a stack trace. */
export class HivetopError extends Error {
  readonly exitCode: number = exitCodes.failed;
}

/** Wrong usage, a bad file, or an action refused for safety. */
export class UsageError extends HivetopError {
  override readonly exitCode: number = exitCodes.usage;
}

/** A source could not be reached, or refused us. */
export class SourceError extends HivetopError {
  override readonly exitCode: number = exitCodes.source;
}

/** A source turned us away, and trying again cannot help: a wrong password, or the wrong kind of server. */
export class RefusedError extends SourceError {}

const systemErrors: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'connection refused; is the server running on that port?',
  ECONNRESET: 'the server closed the connection',
  EPIPE: 'the server closed the connection',
  ENOTFOUND: 'host name not found',
  EAI_AGAIN: 'host name not found',
  EHOSTUNREACH: 'host unreachable',
  ETIMEDOUT: 'connection timed out',
  EACCES: 'permission denied',
  ENOENT: 'no such file',
  EISDIR: 'it is a folder',
};

/** The cause of any thrown value, in one line. */
export function describeError(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const { code } = error as NodeJS.ErrnoException;
  return systemErrors[code ?? ''] ?? (error.message.split('\n', 1)[0] || code || error.name);
}
