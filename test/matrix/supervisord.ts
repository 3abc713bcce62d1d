import { startSupervisord } from '../support/supervisord.ts';

/** Has a daemon of its own keep one cell of the restart matrix. `url` is 'url' or 'farUrl'. */
export async function keepCell({ name, command, cwd, count, patterns }, url) {
  // Supervisord looks for a relative program in its own folder.
  const words = command.map((word) => `"${word.replace(/^\.\//, `${cwd}/`)}"`);
  const program = { command: words.join(' '), directory: cwd, numprocs: count, autorestart: true, stopwaitsecs: 1 };
  const server = await startSupervisord({ [name]: program });
  const source = `${server[url]}${url === 'url' ? '?' : '&'}${new URLSearchParams(patterns)}`;
  return { source, end: () => server.kill() };
}
