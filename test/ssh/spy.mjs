// Preloaded into hivetop. Writes each path that it opens and each pid that it signals to SPY_FILE.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const notes = fs.openSync(process.env.SPY_FILE, 'a');

function spyOn(owner, name, prefix = '') {
  const real = owner[name];
  owner[name] = (first, ...rest) => {
    fs.writeSync(notes, `${prefix}${first}\n`);
    return real.call(owner, first, ...rest);
  };
}

for (const name of ['open', 'readFile', 'readdir', 'readlink', 'stat', 'access']) {
  spyOn(fs, `${name}Sync`);
  spyOn(fs.promises, name);
}
spyOn(process, 'kill', 'signal ');
syncBuiltinESMExports();
