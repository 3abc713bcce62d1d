import { join } from 'node:path';
import { tempDir } from './processes.ts';

/** Nothing under test may see the developer's own config or sources, or write to their audit file. */
export function isolateHome() {
  const home = tempDir();
  Object.assign(process.env, {
    HOME: home,
    XDG_CONFIG_HOME: join(home, 'config'),
    XDG_STATE_HOME: join(home, 'state'),
  });
  for (const name of ['HIVETOP_SOURCES', 'REDIS_URL', 'BEEKEEPER_CONFIG_DIR']) delete process.env[name];
}
