import { RateMeter } from '../../../rate-meter.ts';
import { asDate, valueAt } from '../../../text/json-values.ts';
import { asAmount } from '../../../text/wire.ts';
import type { JsonApi } from '../../../transports/json-api.ts';
import type { Container, Usage } from '../../kit/containers/runtime.ts';

type Meter = { readonly cpu: RateMeter; usage: Usage; readings: number; isAsking: boolean; askedAt: number };

/** Between the first two readings, and between later ones for each container that there is. */
const firstRestMs = 500;
const restMsEach = 20;
const leastRestMs = 1900;

/** As `docker stats` has it: without the file cache that the kernel can drop. */
function memoryOf(stats: unknown): number | null {
  const amount = (...path: string[]): number | null => asAmount(valueAt(stats, 'memory_stats', ...path));
  const [usage, cache] = [amount('usage'), amount('stats', 'total_inactive_file') ?? amount('stats', 'inactive_file')];
  return usage ? Math.max(0, usage - (cache ?? 0)) : null;
}

/** CPU and memory of running containers. An engine may take a second over one reading, so no poll waits for it. */
export class UsageMeters {
  revision = 0;
  /** By run. */
  readonly #meters = new Map<string, Meter>();

  constructor(
    private readonly api: JsonApi,
    private readonly intervalMs = 0,
  ) {}

  /** Some container has not had the two readings that its CPU needs. */
  get isPending(): boolean {
    return [...this.#meters.values()].some(({ readings }) => readings < 2);
  }

  of({ id }: Container): Usage | undefined {
    return this.#meters.get(id)?.usage;
  }

  /** Starts the readings that are due. */
  update(containers: readonly Container[]): void {
    const running = new Map(containers.flatMap((one) => (one.isRunning ? [[one.id, one] as const] : [])));
    for (const id of this.#meters.keys()) if (!running.has(id)) this.#meters.delete(id);
    const restMs = Math.max(leastRestMs, this.intervalMs, running.size * restMsEach);
    for (const [id, { place }] of running) {
      const meter = this.#meters.get(id) ?? this.#add(id);
      const isDue = performance.now() - meter.askedAt >= (meter.readings < 2 ? firstRestMs : restMs);
      if (isDue && !meter.isAsking) void this.#read(place, meter);
    }
  }

  #add(id: string): Meter {
    const usage = { cpuPercent: null, memoryBytes: null };
    const meter = { cpu: new RateMeter(1000), usage, readings: 0, isAsking: false, askedAt: Number.NEGATIVE_INFINITY };
    this.#meters.set(id, meter);
    return meter;
  }

  async #read(place: string, meter: Meter): Promise<void> {
    Object.assign(meter, { isAsking: true, askedAt: performance.now() });
    // A container that has just gone has no figures, and a lost link is told by the poll.
    const query = { stream: false, 'one-shot': true };
    const stats = await this.api.call(`/containers/${place}/stats`, { query }).catch(() => null);
    const [cpuNs, at] = [
      asAmount(valueAt(stats, 'cpu_stats', 'cpu_usage', 'total_usage')),
      asDate(valueAt(stats, 'read')),
    ];
    const cpuMsPerSec = cpuNs && at ? meter.cpu.add(cpuNs / 1e6, at) : null;
    meter.usage = { cpuPercent: cpuMsPerSec === null ? null : cpuMsPerSec / 10, memoryBytes: memoryOf(stats) };
    meter.readings++;
    meter.isAsking = false;
    this.revision++;
  }
}
