import { describeRedisError } from './replies.ts';

/** Whether trying again cannot help. */
export function isLasting(error: unknown): boolean {
  const { code = '', message } = error as NodeJS.ErrnoException;
  return (
    /CERT|SIGN|ISSUER/.test(code) ||
    /^(WRONGPASS|NOAUTH|NOPERM|DENIED|ERR (invalid password|DB index)|Unknown RESP)/.test(message)
  );
}

export function explainConnectError(error: unknown, secure: boolean): string {
  const code = String((error as NodeJS.ErrnoException).code);
  const cause = describeRedisError(error);
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code)) {
    return `the server's certificate is not trusted (${cause}); name its authority with --ca FILE, or skip the check with --insecure`;
  }
  if (/ALTNAME|CERT_HAS_EXPIRED/.test(code)) return `${cause}; --insecure skips the check`;
  if (/CERTIFICATE_REQUIRED|HANDSHAKE_FAILURE/.test(code)) {
    return 'the server wants a client certificate; give one with --cert FILE and --key FILE';
  }
  if (secure && /ETIMEDOUT|WRONG_VERSION|PACKET_LENGTH/.test(code)) {
    return 'no answer to the TLS handshake; if the server has no TLS, write redis:// for rediss://';
  }
  if (cause !== 'the server closed the connection') return cause;
  return `${cause}; ${secure ? 'does it want a client certificate (--cert, --key)?' : 'if it needs TLS, write rediss://'}`;
}
