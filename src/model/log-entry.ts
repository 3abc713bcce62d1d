/** Most severe first. A level's number is its place here, counted from 1. */
export const levelNames = [
  'fatal',
  'alert',
  'critical',
  'error',
  'warning',
  'notice',
  'info',
  'debug',
  'trace',
] as const;

type LevelName = (typeof levelNames)[number];

export const levels = Object.fromEntries(levelNames.map((name, index) => [name, index + 1])) as Readonly<
  Record<LevelName, number>
>;

export const jobMarks = ['started', 'done', 'failed'] as const;

/** All text is already cleaned. */
export type LogEntry = {
  /** Milliseconds since 1970. */
  readonly time: number;
  /** 1 (fatal) to 9 (trace). */
  readonly level: number;
  readonly service: string;
  readonly host: string | null;
  readonly pool: string | null;
  readonly pid: number | null;
  /** May hold line feeds. Structured fields follow the text as one JSON object. */
  readonly message: string;
  /**
   * Marks a job system's own record of a failed job, with its queue where known. The feed takes the mark off, and
   * gives the entry the name of the row that ran the job, which may be a keeper's.
   */
  readonly failure?: { readonly queue: string | null };
  /** What the keeper's patterns take it for. Left out of a stored entry whose time is only a guess. */
  readonly job?: (typeof jobMarks)[number];
};
