import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { hivetop, startHivetop } from '../support/cli.ts';
import { startHemera, startNats } from '../support/hemera.ts';
import { tempDir } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';

/** Starts processes that end with the test. */
export async function startFleet(serverArgs) {
  const nats = await startNats(serverArgs);
  onTestFinished(nats.kill);
  async function add(setup) {
    const handle = await startHemera(nats, setup);
    onTestFinished(handle.kill);
    return handle;
  }
  /** Through a relay, hivetop cannot find the sockets of the instances, just as on another machine. */
  const relay = await startProxy(nats.port);
  return { nats, add, relay, remoteUrl: `nats://127.0.0.1:${relay.port}?monitor=${nats.monitorPort}` };
}

/** The service `math` with the controlplane plugin, scaled to `count`. */
export async function startControlled(count, { remote = false, ...setup } = {}) {
  const fleet = await startFleet();
  const releaseFile = join(tempDir(), 'release');
  const parent = await fleet.add({ fixture: 'controlplane', controlplane: 'math', releaseFile, ...setup });
  const url = remote ? fleet.remoteUrl : fleet.nats.url;
  const words = (command, args) => [...command.split(' '), url, '--service', 'math', '--yes', ...args.map(String)];
  const run = (command, ...args) => hivetop(words(command, args));
  if (count > 1) expect(await run('scale', '--count', count)).toMatchObject({ code: 0 });
  return {
    ...fleet,
    url,
    parent,
    run,
    begin: (command, ...args) => startHivetop(words(command, args)),
    members: () => fleet.nats.members('math'),
    /** Forks share the output of the parent, where each says that it is ready. */
    forkPids: () => [...parent.stdout.matchAll(/ready (\d+)/g)].slice(1).map(([, pid]) => Number(pid)),
    deploy: (release) => writeFileSync(releaseFile, release),
  };
}
