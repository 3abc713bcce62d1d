// Docker and Kubernetes in the virtual machine, behind one interface.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { onCleanup } from '../support/processes.ts';
import { guest, toolsPath } from '../test-host/guest.ts';

/** In every worker's environment, and never to be shown. */
export const secret = 'hunter2-in-the-environment';
export const image = 'local/worker:1';

async function tool(name, args, env, input = '') {
  const running = promisify(execFile)(join(toolsPath, name), args, { env: { ...process.env, ...env } });
  running.child.stdin.on('error', () => {}).end(input);
  return (await running).stdout;
}

const freshName = () => `t${randomBytes(4).toString('hex')}`;

/** The guest's programs, its /proc for a worker to learn its pid outside, and the worker's folder. */
function mountsFor(cwd) {
  return cwd ? Object.entries({ '/usr': '/usr', '/proc': '/outside', [cwd]: cwd }) : [];
}

/** Runs once, and at the file's end if no test has called it. */
function ending(end) {
  let ended;
  const once = () => {
    ended ??= end();
    return ended;
  };
  onCleanup(once);
  return once;
}

/**
 * Each `keep({ name, command, cwd, count, env, patterns, memoryMb, more })` runs one service, in a project or a namespace
 * of its own, whose time limit for a stop is 1 s. `more` is added to the Compose service, or to the pod's spec.
 * With `hostNetwork` it starts in half the time, and has the guest's host name.
 * It gives the `source` to watch, the keeper's own `restart()`, its own tool as `run(...args)`, and `end()`.
 */
export async function startDocker() {
  const socket = await guest.docker();
  const env = { DOCKER_HOST: `unix://${socket}` };
  const run = (...args) => tool('docker', args, env);

  async function keep({ name, command, cwd, count, env: variables, patterns, memoryMb, hostNetwork, more }) {
    const project = freshName();
    const service = {
      image,
      command: command.map((word) => word.replaceAll('$', () => '$$')),
      working_dir: cwd,
      volumes: mountsFor(cwd).map((pair) => pair.join(':')),
      environment: { PASSWORD: secret, ...variables },
      network_mode: hostNetwork ? 'host' : 'none',
      restart: 'always',
      stop_grace_period: '1s',
      mem_limit: memoryMb && `${memoryMb}m`,
      deploy: { replicas: count },
      ...more,
    };
    const file = JSON.stringify({ services: { [name]: service } });
    const compose = (...args) => tool('docker-compose', ['-p', project, '-f', '-', ...args], env, file);
    const end = ending(() => compose('down', '--timeout', '0'));
    await compose('up', '--detach');
    const source = `docker://${socket}?${new URLSearchParams({ project, ...patterns })}`;
    return { source, project, run, end, restart: () => compose('restart') };
  }
  return { socket, env, run, keep };
}

/** It also points this process's kubectl at the guest's cluster. */
export async function startKubernetes() {
  const env = await guest.kubernetes();
  Object.assign(process.env, env);
  const run = (...args) => tool('kubectl', args, env);
  const create = (namespace, ...items) =>
    tool(
      'kubectl',
      ['create', '-n', namespace, '-f', '-'],
      env,
      JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
    );

  async function makeNamespace() {
    const namespace = freshName();
    const end = ending(async () => {
      await run(
        'delete',
        'deployments,statefulsets,replicasets,pods',
        '--all',
        '-n',
        namespace,
        '--now',
        '--wait=false',
      );
      await run('delete', 'namespace', namespace, '--wait=false');
    });
    await create(namespace, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
    return {
      namespace,
      end,
      run: (...args) => run('-n', namespace, ...args),
      create: (...items) => create(namespace, ...items),
    };
  }

  async function keep({ name, command, cwd, count, env: variables, patterns, memoryMb, hostNetwork, more }) {
    const own = await makeNamespace();
    const mounts = mountsFor(cwd);
    const worker = {
      name: 'worker',
      image,
      imagePullPolicy: 'Never',
      command: command.map((word) => word.replaceAll('$', () => '$$')),
      workingDir: cwd,
      volumeMounts: mounts.map(([, mountPath], at) => ({ name: `v${at}`, mountPath })),
      env: Object.entries({ PASSWORD: secret, ...variables }).map(([name, value]) => ({ name, value })),
      resources: memoryMb && { limits: { memory: `${memoryMb}Mi` } },
    };
    const spec = {
      terminationGracePeriodSeconds: 1,
      hostNetwork,
      automountServiceAccountToken: false,
      volumes: mounts.map(([path], at) => ({ name: `v${at}`, hostPath: { path } })),
      ...more,
      containers: [worker, ...(more?.containers ?? [])],
    };
    const labels = { app: name };
    await own.create({
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name },
      spec: { replicas: count, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    });
    const query = new URLSearchParams({ selector: `app=${name}`, ...patterns });
    async function restart() {
      await own.run('rollout', 'restart', `deployment/${name}`);
      await own.run('rollout', 'status', `deployment/${name}`);
    }
    return { ...own, source: `kubernetes://c/${own.namespace}?${query}`, restart };
  }
  return { env, run, makeNamespace, keep };
}

export const keepers = { Docker: startDocker, Kubernetes: startKubernetes };
