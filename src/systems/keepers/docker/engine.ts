import { RefusedError, SourceError } from '../../../errors.ts';
import { signalName } from '../../../process/signals.ts';
import { cleanName } from '../../../text/clean.ts';
import { asDate, valueAt } from '../../../text/json-values.ts';
import { asFields, asName } from '../../../text/wire.ts';
import { type JsonApi, nullOn } from '../../../transports/json-api.ts';
import { refuseMissingShell } from '../../kit/containers/missing-shell.ts';
import { longestDrainSec, type OutputQuery, type OutputStream } from '../../kit/containers/runtime.ts';
import type { RemoteClock } from '../../kit/remote-clock.ts';
import type { Details } from './details.ts';
import { readFrames } from './frames.ts';

/** The newest version of the API whose replies are known here. */
const preferredMinor = 44;
/** These kill the container when the client of a stop goes away. */
const killsOnDisconnect = /^(?:23\.0\.[0-6]|24\.0\.[0-2])(?!\d)/;

function minorOf(version: unknown): number | null {
  return Number(/^1\.(\d+)$/.exec(asName(version) ?? '')?.[1]) || null;
}

/** The requests that one Docker engine takes. */
export class Engine {
  id = '';
  host: string | null = null;
  version = '';

  constructor(readonly api: JsonApi) {}

  /** Agrees on a version of the API, as no fixed one suits both old engines and new ones. */
  async greet(): Promise<void> {
    const { api } = this;
    const { Version, ApiVersion, MinAPIVersion } = asFields(await api.call('/version').catch(nullOn(404))) ?? {};
    const newest = minorOf(ApiVersion);
    if (newest === null) throw new RefusedError('what answers there is not a Docker engine');
    api.prefix = `/v1.${Math.max(minorOf(MinAPIVersion) ?? 0, Math.min(newest, preferredMinor))}`;
    this.version = asName(Version) ?? 'unknown version';
  }

  /** Learns its id, its machine's name and its clock. */
  async identify(clock: RemoteClock): Promise<void> {
    const askedAt = Date.now();
    const { ID, Name, SystemTime } = asFields(await this.api.call('/info')) ?? {};
    const time = asDate(SystemTime);
    if (time !== null) clock.observe(time, { askedAt });
    [this.id, this.host] = [asName(ID) ?? '', asName(Name)];
  }

  async *output(
    { id, hasTerminal }: Details,
    { follow, tail, sinceSec, signal }: OutputQuery,
  ): AsyncIterable<OutputStream> {
    const query = { stdout: true, stderr: true, timestamps: true, follow, tail, since: sinceSec };
    const reply = await this.api.open(`/containers/${id}/logs`, { query, signal });
    yield hasTerminal ? reply.setEncoding('utf8').map((text: string) => ({ text })) : readFrames(reply);
  }

  async runScript({ id }: Details, script: string, signal?: AbortSignal): Promise<string> {
    const { api } = this;
    const body = { Cmd: ['sh', '-c', `echo ran\n${script}`], AttachStdout: true, AttachStderr: true };
    const made = await api.call(`/containers/${id}/exec`, { method: 'POST', body, signal });
    const path = `/exec/${encodeURIComponent(asName(valueAt(made, 'Id')) ?? '')}`;
    let output = '';
    for await (const { text, isStderr } of readFrames(
      await api.open(`${path}/start`, { method: 'POST', body: {}, signal }),
    ))
      if (!isStderr) output += text;
    // The engine reports a shell that it could not start as that shell's output.
    if (!output.startsWith('ran\n')) refuseMissingShell(output);
    const code = valueAt(await api.call(`${path}/json`, { signal }), 'ExitCode');
    if (!output.startsWith('ran\n') || code === 137)
      throw new SourceError(cleanName(output.slice(0, 3) === 'ran' ? 'it has just ended' : output.trim()));
    return output.slice('ran\n'.length);
  }

  /** Resolves when the container has stopped, or runs again. The engine carries on if we go away meanwhile. */
  async stop({ id, stopSignal }: Details, verb: 'stop' | 'restart'): Promise<void> {
    if (killsOnDisconnect.test(this.version)) await this.kill(id, signalName(stopSignal));
    else await this.api.call(`/containers/${id}/${verb}`, { method: 'POST', query: { t: longestDrainSec } });
  }

  /** Does nothing if it runs already. */
  async start(id: string, signal: AbortSignal): Promise<void> {
    await this.api.call(`/containers/${id}/start`, { method: 'POST', signal });
  }

  /** Does nothing if it has ended already. */
  async kill(id: string, signal = 'KILL'): Promise<void> {
    await this.api.call(`/containers/${id}/kill`, { method: 'POST', query: { signal } }).catch(nullOn(404, 409));
  }
}
