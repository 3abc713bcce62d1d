import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { onCleanup, tempDir } from '../support/processes.ts';

/** A server on a socket. `answer(url, reply)` gives the JSON to send, or undefined for a 404, unless it has replied itself. */
export async function serveJson(answer) {
  const [socketPath, paths] = [join(tempDir(), 'api.sock'), []];
  const server = createServer((request, reply) => {
    paths.push(request.url);
    const body = answer(new URL(request.url, 'http://localhost'), reply);
    if (!reply.headersSent) reply.writeHead(body === undefined ? 404 : 200).end(JSON.stringify(body ?? {}));
  });
  await once(server.listen(socketPath), 'listening');
  onCleanup(() => server.close().closeAllConnections());
  return { socketPath, paths };
}

/** For the engines that the guest does not have. `containers` are as `docker inspect` gives them. */
export function serveEngine(containers, version = { ApiVersion: '1.41', MinAPIVersion: '1.12' }, sendLogs) {
  return serveJson(({ pathname, searchParams }, reply) => {
    const path = pathname.replace(/^\/v[\d.]+/, '');
    if (path.endsWith('/logs') && sendLogs) return sendLogs(reply.writeHead(200), searchParams.has('follow'));
    if (path === '/events') return reply.writeHead(200).flushHeaders();
    return {
      '/version': version,
      '/_ping': {},
      '/info': { ID: 'engine', Name: 'app-1' },
      '/containers/json': containers.map(({ Id }) => ({ Id })),
      ...Object.fromEntries(containers.map((one) => [`/containers/${one.Id}/json`, one])),
    }[path];
  });
}
