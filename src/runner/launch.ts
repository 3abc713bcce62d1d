import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, existsSync, openSync } from 'node:fs';
import type { Socket } from 'node:net';
import { describeError } from '../errors.ts';
import { readCommand } from '../systems/profiles/command.ts';
import { makePipes, type Pipes } from './pipes.ts';
import type { ServiceSpec } from './spec.ts';

export type Launched = {
  readonly child: ChildProcess;
  readonly pipes: Pipes | null;
  readonly stdout: Socket;
  readonly stderr: Socket;
};

const spareDescriptors = 16;
/** After a read this large, a worker waits a turn, so that a flood does not keep the pool from its other work. */
const floodBytes = 16_384;

/** Perl and Python hold back what they print to a pipe, which would make rates jump and an idle line come late. */
function unbuffered(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  // PERL5OPT takes no code, except after the name of a module. This one does nothing.
  return { PYTHONUNBUFFERED: '1', ...env, PERL5OPT: `${env.PERL5OPT ?? ''} -Mvars;$|=1`.trim() };
}

let launches = 0;

function environment(spec: ServiceSpec, pool: string): NodeJS.ProcessEnv {
  // These hold the broker's password.
  const { HIVETOP_TO: _to, HIVETOP_SOURCES: _sources, ...inherited } = process.env;
  return {
    ...readCommand(spec.command.join(' ')).profile?.naming?.(`run-${process.pid}-${++launches}`),
    ...unbuffered({ ...inherited, ...spec.env }),
    HIVETOP_POOL: pool,
    HIVETOP_SERVICE: spec.name,
    HIVETOP_STOP_SIGNAL: spec.signal,
  };
}

/** Throws unless the pool will still have the descriptors that it needs to measure, to publish and to stop workers. */
function checkSpareDescriptors(): void {
  const opened: number[] = [];
  try {
    while (opened.length < spareDescriptors) opened.push(openSync('/dev/null', 'r'));
  } finally {
    for (const descriptor of opened) closeSync(descriptor);
  }
}

/** Starts a worker in a process group of its own, so that Ctrl-C reaches the pool alone. */
export function launch(spec: ServiceSpec, pool: string): Launched {
  const [program = '', ...words] = spec.shell ? ['/bin/sh', '-c', spec.command.join(' ')] : spec.command;
  checkSpareDescriptors();
  const pipes = makePipes();
  try {
    const child = spawn(program, words, {
      cwd: spec.cwd,
      env: environment(spec, pool),
      detached: true,
      stdio: ['ignore', pipes?.stdout.workerEnd ?? 'pipe', pipes?.stderr.workerEnd ?? 'pipe'],
    });
    const socketOf = (stream: 'stdout' | 'stderr'): Socket => pipes?.[stream].socket ?? (child[stream] as Socket);
    return { child, pipes, stdout: socketOf('stdout'), stderr: socketOf('stderr') };
  } finally {
    for (const { workerEnd } of Object.values(pipes ?? {})) closeSync(workerEnd);
  }
}

/** Hands on each piece of output, and null at the end of a stream. The signal aborts once both have ended. */
export function readStreams(
  launched: Launched,
  take: (stream: 'stdout' | 'stderr', piece: Buffer | null) => void,
): AbortSignal {
  const closed = new AbortController();
  let open = 2;
  for (const stream of ['stdout', 'stderr'] as const) {
    // A daemon that it started may keep these open for ever.
    const socket = launched[stream].unref();
    socket
      .on('data', (piece) => {
        take(stream, piece);
        if (piece.length < floodBytes) return;
        socket.pause();
        setImmediate(() => socket.resume());
      })
      .on('error', () => {})
      .on('close', () => {
        take(stream, null);
        if (--open === 0) closed.abort();
      });
  }
  return closed.signal;
}

export function explainLaunchError(spec: ServiceSpec, error: unknown): string {
  if (spec.cwd !== undefined && !existsSync(spec.cwd)) return `cannot run in ${spec.cwd}: no such folder`;
  const [program = ''] = spec.shell ? ['/bin/sh'] : spec.command;
  const { code } = error as NodeJS.ErrnoException;
  if (code === 'EMFILE') return `cannot run ${program}: the pool has too many open files; raise its limit (ulimit -n)`;
  if (code !== 'ENOENT') return `cannot run ${program}: ${describeError(error)}`;
  // A whole command line in one word may hold a secret.
  const [word, ...more] = program.split(/\s/);
  if (more.length > 0) return `cannot run "${word} …": no such command; give its words one by one, or use --shell`;
  return `cannot run ${program}: ${program.includes('/') ? 'no such file' : 'command not found'}`;
}
