// The virtual machine in which systemd, Docker and a kubelet run. One guest serves all `*.vm.test.ts` files.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort, onCleanup } from '../support/processes.ts';

/** Where the test command puts conda-forge's Kubernetes, Docker client and Compose. */
export const toolsPath = process.env.TEST_HOST_TOOLS ?? join(import.meta.dirname, '../../.tools/bin');

function folder() {
  if (!process.env.TEST_HOST) throw new Error('no guest is running: name this file *.vm.test.ts, or set TEST_HOST');
  return process.env.TEST_HOST;
}

async function run(command, args, input = '') {
  const env = { ...process.env, PATH: `${toolsPath}:${process.env.PATH}` };
  const running = promisify(execFile)(command, args, { env, maxBuffer: 2 ** 28 });
  // A command need not read its input.
  running.child.stdin.on('error', () => {}).end(input);
  return (await running).stdout;
}

const ssh = (args, input) => run('ssh', ['-F', join(folder(), 'ssh'), ...args], input);

/** Runs one of the scripts here, unless another test file has done so for this guest. */
function setUpOnce(name, ...args) {
  const done = join(folder(), `${name}.ready`);
  const script = join(import.meta.dirname, `${name}.sh`);
  const once = 'done=$1; shift; [ -e "$done" ] || { "$@" && touch "$done"; }';
  return run('flock', ['-o', `${done}.lock`, 'sh', '-c', once, 'sh', done, script, folder(), ...args.map(String)]);
}

export const guest = {
  /** Its own address, which its containers and pods can reach too. */
  address: '10.0.2.15',
  hostname: 'guest',
  /** An ssh config file in which `guest` is root there, and `tester@guest` an ordinary user. */
  get sshConfig() {
    return join(folder(), 'ssh');
  },

  /** Runs a shell command there, and gives its output. It rejects if the command fails. */
  sh: (command, { user = 'root', input = '' } = {}) => ssh([`${user}@guest`, command], input),

  write: (path, text, user = 'root') =>
    guest.sh(`mkdir -p "$(dirname '${path}')" && cat > '${path}'`, { user, input: text }),

  /** Lets the guest reach a loopback port of this machine, at its own address. Gives the port there. */
  async share(port) {
    const forward = ['-R', `0.0.0.0:${port}:127.0.0.1:${port}`, 'guest'];
    await ssh(['-O', 'forward', ...forward]);
    onCleanup(() => ssh(['-O', 'cancel', ...forward]));
    return port;
  },

  /** Starts Docker there. Gives a socket on this machine that leads to it. */
  async docker() {
    await setUpOnce('docker');
    return join(folder(), 'docker.sock');
  },

  /** Starts a cluster with the guest as its one node. Gives the environment in which `kubectl` finds it. */
  async kubernetes() {
    await setUpOnce('kubernetes', ...(await Promise.all([freePort(), freePort(), freePort(), freePort()])));
    return {
      KUBECONFIG: join(folder(), 'kubeconfig'),
      KUBECACHEDIR: join(folder(), 'kubecache'),
      PATH: `${toolsPath}:${process.env.PATH}`,
    };
  },
};
