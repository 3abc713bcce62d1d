import { existsSync, realpathSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { HivetopError } from '../errors.ts';
import { cleanName } from '../text/clean.ts';
import { parseAddress } from '../transports/address.ts';
import { readDotenv } from './dotenv.ts';

type Suggestion = { readonly args: string; readonly shows: string };

/** A file whose presence says that a source is worth trying. */
type Trace = Suggestion & { readonly path: string };

function traces(): Trace[] {
  const { PM2_HOME, DOCKER_HOST = '', KUBECONFIG, XDG_RUNTIME_DIR } = process.env;
  const home = homedir();
  const bySocket = (scheme: string, shows: string, paths: readonly string[]): Trace[] =>
    paths.map((path) => ({
      path,
      shows,
      args: `${scheme}://${encodeURI(path).replace(/['()!*;&$?#]/g, (sign) => `%${sign.charCodeAt(0).toString(16)}`)}`,
    }));
  const dockerSockets = [
    ...(DOCKER_HOST.startsWith('unix://') ? [DOCKER_HOST.slice('unix://'.length)] : []),
    '/var/run/docker.sock',
    join(home, '.docker/run/docker.sock'),
    ...(XDG_RUNTIME_DIR ? [join(XDG_RUNTIME_DIR, 'docker.sock')] : []),
  ];
  const supervisorSockets = ['/var/run/supervisor.sock', '/var/run/supervisor/supervisor.sock', '/tmp/supervisor.sock'];
  const kubeconfig = (KUBECONFIG || join(home, '.kube/config')).split(delimiter).find((path) => existsSync(path));
  return [
    ...bySocket('supervisor', "Supervisord's programs", supervisorSockets),
    { path: join(PM2_HOME || join(home, '.pm2'), 'rpc.sock'), args: 'pm2://', shows: "pm2's apps" },
    { path: '/run/systemd/system', args: 'systemd://', shows: "systemd's services" },
    ...bySocket('docker', "Docker's containers", dockerSockets),
    { path: kubeconfig ?? '', args: 'kubernetes://', shows: "the pods of kubectl's current context" },
  ];
}

async function fromDotenv(): Promise<Suggestion[]> {
  // A password manager may put a pipe there, and reading that would ask its user for the secrets.
  if (!existsSync('.env') || !statSync('.env').isFile()) return [];
  try {
    const servers = (await readDotenv('.env')).map((url) => cleanName(parseAddress(url).label));
    return [{ args: '--dotenv .env', shows: `the jobs in ${servers.join(', ')}` }];
  } catch (error) {
    if (error instanceof HivetopError) return [];
    throw error;
  }
}

/**
 * Lines that give the commands for the sources that seem to be on this machine, each by itself, so that it can be
 * pasted. Empty if there is none. It looks at files only, and connects to nothing.
 */
export async function suggestSources(): Promise<string> {
  const present = traces().filter(({ path }) => existsSync(path));
  const distinct = new Map(present.toReversed().map((trace) => [realpathSync(trace.path), trace]));
  const found = [...(await fromDotenv()), ...[...distinct.values()].reverse()];
  const parts = found.map(({ args, shows }) => `\n\nFor ${shows}:\n  hivetop ${args}`);
  return parts.join('');
}
