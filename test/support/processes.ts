import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const cleanups = [];

/** Runs when the test file ends, last in first out. */
export function onCleanup(cleanup) {
  cleanups.push(cleanup);
}

export async function stopAll() {
  while (cleanups.length > 0) await cleanups.pop()();
}

export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'hivetop-'));
  onCleanup(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  return dir;
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Polls until `check` gives something truthy without throwing, and gives that. */
export async function eventually(check, timeoutMs = 20_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const began = performance.now();
    let failure;
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      failure = error;
    }
    if (performance.now() > deadline) throw failure ?? new Error(`still not true after ${timeoutMs} ms: ${check}`);
    // A check that starts a program must leave the cores to what it waits for.
    await sleep(Math.min(2000, Math.max(50, performance.now() - began)));
  }
}

/** Starts a program in a process group of its own, which is killed when the test file ends. */
export function start(command, args = [], options = {}) {
  const child = spawn(command, args, { detached: true, ...options, env: { ...process.env, ...options.env } });
  const handle = {
    child,
    pid: child.pid,
    stdout: '',
    stderr: '',
    exited: once(child, 'exit').then(([code, signal]) => code ?? signal),
    signal: (name) => child.kill(name),
    async kill() {
      try {
        process.kill(-child.pid, 'SIGKILL');
      } catch (error) {
        if (error.code !== 'ESRCH') throw error;
      }
      await handle.exited;
    },
  };
  for (const stream of ['stdout', 'stderr']) {
    child[stream]?.setEncoding('utf8').on('data', (text) => {
      handle[stream] += text;
    });
  }
  if (child.pid) onCleanup(handle.kill);
  return handle;
}

function accepts(port) {
  return new Promise((resolve) => {
    const socket = connect(port, '127.0.0.1', () => resolve(true)).on('error', () => resolve(false));
    socket.on('connect', () => socket.destroy());
  });
}

/** A server on a loopback port. `kill`, `restart` and `signal('SIGSTOP')` are for fault tests. */
export async function startServer(command, args, port, options = {}) {
  const server = {
    port,
    process: null,
    signal: (name) => server.process.signal(name),
    kill: () => server.process.kill(),
    async restart() {
      await server.process?.kill();
      server.process = start(command, args, options);
      const died = server.process.exited.then(() => {
        throw new Error(`${command} exited: ${server.process.stderr}${server.process.stdout}`);
      });
      await Promise.race([eventually(() => accepts(port)), died]);
    },
  };
  await server.restart();
  return server;
}
