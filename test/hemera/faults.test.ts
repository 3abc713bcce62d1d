import { describeFaults } from '../support/faults.ts';
import { startHemera, startNats } from '../support/hemera.ts';

let started;

async function startWorkload() {
  const server = await startNats();
  await Promise.all([startHemera(server, { stats: true }), startHemera(server, { stats: true })]);
  await startHemera(server, { callsPerSec: 20 });
  return server;
}

describeFaults("Hemera's monitor port", async () => {
  started ??= await startWorkload();
  const url = (port) => `nats://127.0.0.1:${started.port}?monitor=${port}`;
  return { server: started, port: started.monitorPort, url, rate: 20 };
});

describeFaults("Hemera's client port", async () => {
  started ??= await startWorkload();
  return { server: started, url: (port) => `nats://127.0.0.1:${port}?monitor=${started.monitorPort}`, rate: 20 };
});
