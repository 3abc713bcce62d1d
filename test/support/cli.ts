import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { start } from './processes.ts';

/** The built program. */
export const hivetopBin = fileURLToPath(new URL('../../bin/hivetop.js', import.meta.url));

export function startHivetop(args, options = {}) {
  return start(process.execPath, [hivetopBin, ...args], { stdio: ['ignore', 'pipe', 'pipe'], ...options });
}

export async function hivetop(args, options = {}) {
  const run = startHivetop(args, options);
  await once(run.child, 'close');
  return { code: await run.exited, stdout: run.stdout, stderr: run.stderr };
}

export async function topJson(...args) {
  const { code, stdout, stderr } = await hivetop(['top', '--json', ...args]);
  if (code !== 0) throw new Error(`top exited with ${code}: ${stderr}`);
  return JSON.parse(stdout);
}

export function jsonLines(text) {
  return text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}
