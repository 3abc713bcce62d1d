import { RefusedError, SourceError } from '../../errors.ts';
import { cleanName } from '../../text/clean.ts';
import type { Destination } from './destination.ts';

/** What ssh's prompt program writes while nobody can be asked. */
export const unaskedPrompt = 'cannot ask now:';

/** ssh turned us away, but might not if the user could answer its questions. */
export class NeedsPromptError extends RefusedError {}

/** They follow the line that has the cause, or belong to no failure. */
const noise =
  /^(?:Warning: Permanently added|kex_exchange_identification|Connection closed by UNKNOWN|Disconnected from|channel \d+:|debug\d:|mux_|@|\s*$)/;

export function lastLine(stderr: string): string {
  const lines = stderr.trim().split(/\r?\n/);
  return cleanName((lines.findLast((line) => !noise.test(line)) ?? lines.at(-1) ?? '').replace(/^ssh: |\.$/g, ''), 300);
}

/** Why a login failed or ended, in ssh's own words. */
export function explainSsh(stderr: string, { name, words }: Destination): SourceError {
  const reason = `ssh: ${lastLine(stderr) || 'the connection was closed'}`;
  const byHand = `ssh ${words.filter((word) => word !== '--').join(' ')}`;
  if (/IDENTIFICATION HAS CHANGED|REVOKED HOST KEY/.test(stderr))
    return new RefusedError(`${reason}; the key of ${name} has changed or was revoked, and "${byHand}" says more`);
  if (stderr.includes('Host key verification failed'))
    return new NeedsPromptError(`${reason}; the host key is not known, so check it once with "${byHand}"`);
  if (/Permission denied \(|Too many authentication failures/.test(stderr) || stderr.includes(unaskedPrompt))
    return new NeedsPromptError(`${reason}; is your key in ssh-agent? A password can be typed only as hivetop starts`);
  return new SourceError(reason);
}

/** Why the server did not open a forwarded connection. `reason` is what ssh wrote after "open failed:". */
export function explainForward(reason: string): string {
  const said = `ssh: ${cleanName(reason)}`;
  if (reason.includes('prohibited'))
    return `${said}; the account may not forward to it (AllowTcpForwarding, PermitOpen)`;
  if (reason.includes('refused')) return `${said}; is the server running on that port?`;
  // Of a socket, the server tells no more than that.
  return reason.endsWith('open failed') ? `${said}; nothing listens there, or the account may not forward to it` : said;
}
