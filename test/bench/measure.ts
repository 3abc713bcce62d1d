import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

/** One row of the benchmark's table. */
export type Result = {
  readonly work: string;
  readonly unit: string;
  readonly ours: number;
  readonly peer?: { readonly name: string; readonly value: number };
  /** In `unit`. */
  readonly target?: number;
  /** Lower is better unless this is set. */
  readonly higherIsBetter?: true;
};

export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
}

/** Extra certificates add about 30 ms to every start of Node. */
export function benchEnv(extra = {}) {
  const { NODE_EXTRA_CA_CERTS: _, ...env } = process.env;
  return { ...env, ...extra };
}

/** Median wall time of each command in ms, over interleaved runs. The servers must be other processes. */
export function timeCommands(commands: readonly (readonly string[])[], { runs = 11, env = {} } = {}): number[] {
  const times = commands.map(() => []);
  for (let run = 0; run < runs; run++) {
    for (const [at, [program, ...args]] of commands.entries()) {
      const started = performance.now();
      const { status, stderr } = spawnSync(program, args, { env: benchEnv(env), maxBuffer: 2 ** 30 });
      times[at].push(performance.now() - started);
      if (status !== 0) throw new Error(`${program} ${args.join(' ')} exited with ${status}: ${stderr}`);
    }
  }
  return times.map((values) => percentile(values, 0.5));
}

export const bareNode = [process.execPath, '-e', '0'];

/** CPU seconds that a process's threads have used. The scheduler counts nanoseconds, where `stat` has 10 ms ticks. */
export function cpuSeconds(pid: number): number {
  const nanoseconds = (task) => Number.parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8'), 10);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + nanoseconds(task), 0) / 1e9;
}

export function residentBytes(pid: number, when: 'now' | 'peak' = 'now'): number {
  const field = when === 'peak' ? /VmHWM:\s+(\d+)/ : /VmRSS:\s+(\d+)/;
  return Number(field.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024;
}

/** Percent of one core that each process uses over the same stretch of time. */
export async function cpuPercents(pids: readonly number[], seconds: number): Promise<number[]> {
  const before = pids.map(cpuSeconds);
  await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  return pids.map((pid, at) => ((cpuSeconds(pid) - before[at]) * 100) / seconds);
}
