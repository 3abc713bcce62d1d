import { getOrAdd } from '../../../../collections.ts';
import type { JobToRestore, JobWriter, Outcome, StoredJob } from '../../../../model/job-controls.ts';
import type { Refusal } from '../../../../model/write.ts';
import { asAmount, asFields } from '../../../../text/wire.ts';
import type { BulkReads } from '../../../kit/bulk-reads.ts';
import { damaged, loadBytes, saveBytes } from '../../../kit/receipts.ts';
import type { Client } from '../client.ts';
import { figure, isTubeName, type Stats } from '../replies.ts';
import { jobId, scanIds } from './id-scan.ts';
import type { TubeJob } from './reading.ts';

/** A job that is to be buried again is put with this delay, so that no worker takes it first. */
const heldBackSec = 365 * 86_400;
/** Beanstalkd can note nothing along with a put, so a restore that is killed leaves at most this many in doubt. */
const largestRestore = 100;
const idsSearchedInDoubt = 50_000;

/** The same for as long as no worker has asked the server for a job. */
function reservesOf(server: Stats): string {
  return ['id', 'cmd-reserve', 'cmd-reserve-with-timeout', 'current-waiting'].map((name) => server.get(name)).join(' ');
}

export async function saveJobs(client: Client, jobs: readonly StoredJob<TubeJob>[]): Promise<unknown[]> {
  const ids = jobs.map(({ ref }) => jobId(ref.stats));
  const [stats, bodies, server] = await Promise.all([client.jobStats(ids), client.bodies(ids), client.serverStats()]);
  const reserves = reservesOf(server);
  return stats.map((job, at) => {
    const body = bodies[at];
    if (!job || !body) return null;
    const dueAt = job.get('state') === 'delayed' ? Date.now() + figure(job, 'time-left') * 1000 : 0;
    const [priority, timeToRun] = [figure(job, 'pri'), figure(job, 'ttr')];
    return { id: ids[at], state: job.get('state'), priority, timeToRun, dueAt, reserves, body: saveBytes(body) };
  });
}

/** The tube's jobs among the newest ids, by their bodies, lowest id first. */
async function newestJobs(client: Client, bulk: BulkReads, tube: string): Promise<Map<string, Stats[]>> {
  const byBody = new Map<string, Stats[]>();
  const matches = (job: Stats): boolean => job.get('tube') === tube;
  const scan = { near: [], wanted: idsSearchedInDoubt, maxIds: idsSearchedInDoubt, matches };
  for await (const { found } of scanIds(client, bulk, scan)) {
    for (const [at, body] of (await client.bodies(found.map(jobId))).entries()) {
      if (body) getOrAdd(byBody, body.toString('latin1'), () => []).push(found[at] as Stats);
    }
  }
  for (const jobs of byBody.values()) jobs.sort((a, b) => jobId(a) - jobId(b));
  return byBody;
}

export async function planRestore(
  client: Client,
  bulk: BulkReads,
  tube: string,
): Promise<JobWriter<JobToRestore> | Refusal> {
  if (!isTubeName(tube)) damaged();
  const [major = 0, minor = 0] = ((await client.serverStats()).get('version') ?? '').split('.').map(Number);
  if (major === 1 && minor < 12)
    return { refusal: 'a restore needs Beanstalkd 1.12 or later, which can bury a job by its id' };
  let newest: ReturnType<typeof newestJobs> | undefined;

  async function restore({ saved, doubt }: JobToRestore): Promise<Outcome> {
    const fields = asFields(saved) ?? damaged();
    const [id, priority, timeToRun, dueAt] = ['id', 'priority', 'timeToRun', 'dueAt'].map((name) =>
      Math.floor(asAmount(fields[name]) ?? damaged()),
    ) as [number, number, number, number];
    const isBuried = fields.state === 'buried';
    const body = loadBytes(fields.body).toString('latin1');
    const bury = (newId: string | number | null): Promise<unknown> =>
      client.sendAll([`reserve-job ${newId}`, `bury ${newId} ${priority}`], () => null);
    if (doubt === 'delete' && (await client.stats('job', id))) return 'changed';
    if (doubt === 'restore') {
      newest ??= newestJobs(client, bulk, tube);
      const twin = (await newest).get(body)?.pop();
      if (twin && isBuried && figure(twin, 'delay') === heldBackSec && twin.get('state') !== 'buried')
        await bury(jobId(twin));
      if (twin) return 'changed';
      const mayHaveRun = !isBuried && dueAt < Date.now() && fields.reserves !== reservesOf(await client.serverStats());
      if (mayHaveRun) return { left: 'an earlier restore was killed, and it may have run since' };
    }
    const delaySec = isBuried ? heldBackSec : Math.max(0, Math.round((dueAt - Date.now()) / 1000));
    const put = `put ${priority} ${delaySec} ${timeToRun} ${body.length}\r\n${body}`;
    const [, reply] = await client.sendAll([`use ${tube}`, put, 'use default'], (answer) => answer);
    if (reply?.status !== 'INSERTED') return { left: `the server answered ${reply?.status}` };
    if (isBuried) await bury(reply.id);
    return 'done';
  }

  return { largestBatch: largestRestore, write: (batch) => Promise.allSettled(batch.map(restore)) };
}
