import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { inGuest } from '../matrix/guest.ts';
import { describeFaults } from '../support/faults.ts';
import { freePort, startServer, tempDir } from '../support/processes.ts';
import { fleetOnce, hasRunning } from './app.ts';
import { startDocker, startKubernetes } from './keepers.ts';

const rate = 5;
const patterns = { ok: '^done' };

/** Other tests share the engine and the cluster, so a relay before them is what is frozen and killed. */
async function startRelay(target) {
  const port = await freePort();
  const script = `net.createServer((client) => stream.pipeline(client, net.connect(${JSON.stringify(target)}), client, () => {})).listen(${port}, '127.0.0.1')`;
  return startServer(process.execPath, ['-e', script], port);
}

async function keepSteady(keeper) {
  const script = `use Time::HiRes qw(time sleep); $| = 1; for ($at = time; ; $at += 1 / ${rate}) { sleep $at - time if $at > time + .001; print "done\\n" }`;
  const cwd = await inGuest.makeFolder({ 'worker.pl': script });
  const kept = await keeper.keep({
    name: 'mail',
    command: ['perl', 'worker.pl'],
    cwd,
    count: 1,
    hostNetwork: true,
    patterns,
  });
  await fleetOnce(kept.source, hasRunning(1));
  return kept;
}

describeFaults('Docker', async () => {
  const docker = await startDocker();
  const { source } = await keepSteady(docker);
  const server = await startRelay({ path: docker.socket });
  return { server, rate, url: (port) => source.replace(docker.socket, `127.0.0.1:${port}`) };
});

describeFaults('Kubernetes', async () => {
  const kubernetes = await startKubernetes();
  const { source } = await keepSteady(kubernetes);
  const { clusters } = JSON.parse(await kubernetes.run('config', 'view', '--flatten', '--output', 'json'));
  const [{ cluster }] = clusters;
  const server = await startRelay({ host: '127.0.0.1', port: Number(new URL(cluster.server).port) });
  const folder = tempDir();

  /** Adds a context that leads to the port. */
  function url(port) {
    const [name, file] = [`port-${port}`, join(folder, `${port}`)];
    const config = {
      clusters: [{ name, cluster: { ...cluster, server: `https://127.0.0.1:${port}` } }],
      contexts: [{ name, context: { cluster: name, user: 'u' } }],
    };
    writeFileSync(file, JSON.stringify(config));
    process.env.KUBECONFIG += delimiter + file;
    return source.replace('//c/', `//${name}/`);
  }
  return { server, rate, url };
});
