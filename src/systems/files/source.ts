import { isatty } from 'node:tty';
import { UsageError } from '../../errors.ts';
import type { Connection, OpenSource } from '../../model/source.ts';
import { OutputMatcher } from '../../process/output/patterns.ts';
import { cleanName } from '../../text/clean.ts';
import { checkParams } from '../../transports/address.ts';
import type { FileSettings } from './entries.ts';
import { FollowedFiles } from './files.ts';
import { absolutePath, serviceOfFile } from './matches.ts';
import { StdinConnection } from './stdin.ts';

export const open: OpenSource = (address, { patterns, once, machine }) => {
  const { scheme, path, params, label } = address;
  checkParams(address, ['service', 'host', 'ok', 'fail']);
  for (const [name, value] of params) if (value === '') throw new UsageError(`${label}: ${name}= is empty`);
  if (scheme === 'file' && path === '') throw new UsageError('name a file, as in file:///var/log/shop/*.log');
  if (scheme === 'stdin' && isatty(0)) throw new UsageError('the source "-" reads a pipe, and nothing is piped in');

  const matcher = new OutputMatcher({ ok: params.get('ok') ?? patterns.ok, fail: params.get('fail') ?? patterns.fail });
  const settingsOf = (file: string): FileSettings => {
    const host = cleanName(params.get('host') ?? machine.host);
    return {
      service: cleanName(params.get('service') ?? serviceOfFile(file)),
      host,
      matcher,
      aheadMs: () => 0 - machine.clock.toLocal(0),
    };
  };
  let files: FollowedFiles | undefined;
  async function connect(): Promise<Connection> {
    if (scheme === 'stdin') return new StdinConnection(process.stdin, settingsOf('stdin'));
    // Here a position is an open file, which closes with its connection.
    if (!files || machine.isLocal)
      files = await FollowedFiles.open(absolutePath(path, machine), settingsOf, machine, once);
    return files.connect();
  }
  return { name: label, kind: 'file', looksFor: 'log files', connect };
};
