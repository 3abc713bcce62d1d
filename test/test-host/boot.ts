import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort } from '../support/processes.ts';

function script(name, ...args) {
  execFileSync(join(import.meta.dirname, `${name}.sh`), args, { stdio: ['ignore', 'inherit', 'inherit'] });
}

/** Builds and boots a guest, unless TEST_HOST names the folder of one that is running. Gives the way to end it. */
export default async function boot() {
  if (process.env.TEST_HOST) return () => {};
  const folder = mkdtempSync(join(tmpdir(), 'hivetop-vm-'));
  const end = () => {
    script('down', folder);
    rmSync(folder, { recursive: true, force: true });
    delete process.env.TEST_HOST;
  };
  try {
    script('build', folder);
    script('up', folder, String(await freePort()));
  } catch (error) {
    end();
    throw error;
  }
  process.env.TEST_HOST = folder;
  return end;
}
