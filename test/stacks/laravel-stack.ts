import { startBeanstalkd } from '../support/beanstalkd.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { startSupervisord } from '../support/supervisord.ts';

/** Two Laravel workers on Beanstalkd, as the program `mailer`. */
export async function startStack(worker, configOf = () => ({})) {
  const beanstalkd = await startBeanstalkd();
  const app = createLaravelApp({ beanstalkPort: beanstalkd.port });
  const command = app.workerCommand({ queue: 'mail', ...worker }).join(' ');
  const server = await startSupervisord({
    mailer: { command, directory: app.dir, numprocs: 2, autorestart: true, stopwaitsecs: 1, ...configOf(app) },
  });
  return { app, beanstalkd, server, urls: [beanstalkd.url, server.url] };
}
