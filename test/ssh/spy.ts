import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from '../support/processes.ts';

/**
 * The tests' SSH server is on this machine, where looking in the wrong place would give the right answer. Run hivetop
 * with `env`, and `touched` gives the processes, and the files in `folder`, that it went to by itself.
 */
export function spy(folder) {
  const file = join(tempDir(), 'spied');
  writeFileSync(file, '');
  return {
    env: { SPY_FILE: file, NODE_OPTIONS: `--import ${new URL('spy.mjs', import.meta.url)}` },
    touched: () =>
      readFileSync(file, 'utf8')
        .split('\n')
        .filter((line) => /^\/proc(?:$|\/\d)|^signal /.test(line) || line.startsWith(`${folder}/`)),
  };
}
