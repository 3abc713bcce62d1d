import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { restartMatrix } from './matrix.ts';
import { keepCell } from './supervisord.ts';

const services = {};

/** From another machine no handler can be seen, so the config declares the workers that have one. */
function keep(cell) {
  services[cell.name] = { drains: !readFileSync(join(cell.cwd, 'package.json'), 'utf8').includes('no-handler') };
  const folder = join(process.env.XDG_CONFIG_HOME, 'hivetop');
  mkdirSync(folder, { recursive: true });
  // Other cells read it meanwhile.
  writeFileSync(join(folder, 'next.json'), JSON.stringify({ services }));
  renameSync(join(folder, 'next.json'), join(folder, 'config.json'));
  return keepCell(cell, 'farUrl');
}

restartMatrix('Supervisord on another machine', keep, {
  refuses: (wrapper) => !['no wrapper', 'bundle exec'].includes(wrapper),
});
