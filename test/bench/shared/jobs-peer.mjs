// The peer: a script on BullMQ's getJobs. Arguments: the port, and the text to find in a waiting job's data.
import { Queue } from 'bullmq6';

const [port, wanted] = process.argv.slice(2);
const queue = new Queue('mail', { connection: { host: '127.0.0.1', port: Number(port) }, skipMetasUpdate: true });
for (let first = 0, jobs = [null]; jobs.length > 0; first += 1000) {
  jobs = await queue.getJobs(['wait'], first, first + 999, true);
  for (const job of jobs) if (String(job.data.to).includes(wanted)) console.log(job.id);
}
await queue.close();
