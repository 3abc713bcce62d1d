import type { ConnectionOptions } from 'node:tls';
import type { TlsOptions } from '../model/source.ts';

/** As Node's own TLS and HTTPS functions take them. */
export function nodeTlsOptions({
  ca,
  cert,
  key,
  insecure,
}: TlsOptions): Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'rejectUnauthorized'> {
  return { ca, cert, key, rejectUnauthorized: !insecure };
}
