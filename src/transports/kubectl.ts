import { createInterface } from 'node:readline';
import { RefusedError, SourceError } from '../errors.ts';
import type { CommandEnd, CommandResult, Machine, Place } from '../model/machine.ts';
import { cleanName } from '../text/clean.ts';
import type { ClusterAddress } from './cluster-address.ts';

/** A kubectl that runs until its signal aborts. `ended` gives why it stopped before that. */
export type Listener = { readonly place: Place; readonly ended: Promise<SourceError> };

const missing = 'kubectl was not found; install it, or put it on the PATH';
const settingsQuery = String.raw`jsonpath={.current-context}{"\n"}{.contexts[0].context.namespace}{"\n"}{.clusters[0].cluster.server}`;

/**
 * Only this account may enter the folder. On a port, the proxy would lend its rights to every user of the machine.
 * The shell tells of kubectl's end when nobody may be listening, and must live to remove the folder.
 */
const proxyScript = `folder=$(mktemp -d) || exit; trap '' PIPE; trap 'rm -rf "$folder"' EXIT; trap 'kill $!; exit' TERM HUP
"$@" --unix-socket="$folder/api" & wait $!`;

/** kubectl's own reason for a failure. */
export function kubectlFailure({ code, stderr }: CommandEnd): SourceError {
  if (code === 127) return new RefusedError(missing);
  const lines = stderr.split('\n').filter((line) => line.trim() !== '');
  const line = lines.findLast((one) => /^error/i.test(one)) ?? lines.at(-1) ?? 'it ended';
  return new SourceError(`kubectl: ${cleanName(line.replace(/^error(?: from server(?: \(\w+\))?)?: /i, ''))}`);
}

/** The user's own kubectl, which knows every kind of login, on one context and namespace. */
export class Kubectl {
  /** The address of the cluster's API, once `resolve` has run. */
  server = '';
  #address: ClusterAddress;
  #isResolved = false;

  constructor(
    private readonly machine: Machine,
    address: ClusterAddress,
  ) {
    this.#address = address;
  }

  get context(): string | undefined {
    return this.#address.context;
  }

  get namespace(): string {
    return this.#address.namespace ?? 'default';
  }

  /** Fixes the defaults, so that `kubectl config use-context` does not move a running session to another cluster. */
  async resolve(signal?: AbortSignal): Promise<void> {
    if (this.#isResolved) return;
    const result = await this.run(['config', 'view', '--minify', '--output', settingsQuery], signal);
    const isInPod = this.context === undefined && this.machine.variable('KUBERNETES_SERVICE_HOST');
    if (result.code !== 0 && !isInPod) {
      const hasNone = /current-context must exist/.test(result.stderr);
      const reason = hasNone
        ? 'kubectl has no current context; name one, or set KUBECONFIG'
        : kubectlFailure(result).message;
      throw new RefusedError(reason);
    }
    const [context, namespace, server = ''] = result.stdout.split('\n');
    this.#address = { context: context || undefined, namespace: this.#address.namespace ?? (namespace || undefined) };
    this.server = server;
    this.#isResolved = true;
  }

  async run(args: readonly string[], signal?: AbortSignal): Promise<CommandResult> {
    try {
      return await this.machine.run(this.#words(args), { signal });
    } catch (error) {
      throw (error as NodeJS.ErrnoException).code === 'ENOENT' ? new RefusedError(missing) : error;
    }
  }

  /** Serves the cluster's API as plain HTTP on a socket. */
  async proxy(signal: AbortSignal, isReadOnly: boolean): Promise<Listener> {
    const words = this.#words(['proxy', ...(isReadOnly ? ['--reject-methods=^(POST|PUT|PATCH|DELETE)$'] : [])]);
    const { found, ended } = await this.#start(
      ['sh', '-c', proxyScript, 'sh', ...words],
      /^Starting to serve on (.+)/,
      signal,
    );
    return { place: await this.machine.reach({ socketPath: found }), ended };
  }

  /** `host` is a service's name as pods know it, or a pod's under a headless service. */
  async forward(host: string, port: number, signal: AbortSignal): Promise<Listener> {
    const labels = host.replace(/\.svc(?:\..*)?$/, '').split('.');
    const target = `${labels.length > 2 ? 'pod' : 'service'}/${labels[0]}`;
    const namespace = labels.length > 1 ? labels.at(-1) : this.namespace;
    const words = this.#words(['port-forward', `--namespace=${namespace}`, '--address=127.0.0.1', target, `:${port}`]);
    const { found, ended } = await this.#start(words, /^Forwarding from 127\.0\.0\.1:(\d+)/, signal);
    return { place: await this.machine.reach({ host: '127.0.0.1', port: Number(found) }), ended };
  }

  #words(args: readonly string[]): string[] {
    return ['kubectl', ...(this.context === undefined ? [] : [`--context=${this.context}`]), ...args];
  }

  /** Resolves with what `ready` captures in a line of its output. */
  #start(
    words: readonly string[],
    ready: RegExp,
    signal: AbortSignal,
  ): Promise<{ found: string } & Pick<Listener, 'ended'>> {
    const stream = this.machine.stream(words, { signal });
    const ended = stream.ended.then(kubectlFailure);
    return new Promise((resolve, reject) => {
      createInterface(stream.stdout).on('line', (line) => {
        const found = ready.exec(line)?.[1];
        if (found) resolve({ found, ended });
      });
      void ended.then(reject);
    });
  }
}
