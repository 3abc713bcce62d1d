import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from '../support/processes.ts';
import { restartMatrix } from './matrix.ts';
import { keepCell } from './supervisord.ts';

/** From another machine no handler can be seen, so the config declares the workers that have one. */
async function keep(cell) {
  const drains = !readFileSync(join(cell.cwd, 'package.json'), 'utf8').includes('no-handler');
  const config = join(tempDir(), 'config.json');
  writeFileSync(config, JSON.stringify({ services: { [cell.name]: { drains } } }));
  return { ...(await keepCell(cell, 'farUrl')), flags: ['--config', config] };
}

restartMatrix('Supervisord on another machine', keep, {
  refuses: (wrapper) => !['no wrapper', 'bundle exec'].includes(wrapper),
});
