import { resolve } from 'node:path';
import { explainSettings } from '../config/resolve.ts';
import { exitCodes, UsageError } from '../errors.ts';
import { excerptOf, saveExcerpt } from '../recording/export.ts';
import { markdownOf } from '../recording/markdown.ts';
import { openRecording, parseTimeIn } from '../recording/replay.ts';
import { isRecordingUrl } from '../recording/urls.ts';
import { formatDate } from '../text/format.ts';
import type { Invocation } from './command.ts';
import { notify, print } from './output.ts';
import type { exportFlags } from './recording-flags.ts';

async function chooseRecording({ operands, flags }: Invocation<typeof exportFlags>): Promise<string> {
  const [typed, ...others] = operands;
  if (others.length > 0) throw new UsageError('hivetop export takes one recording; name the new file with -o');
  if (typed !== undefined && (isRecordingUrl(typed) || !typed.includes('://'))) return typed;
  const { sources, recording } = (await explainSettings(operands, flags)).settings;
  const found = sources.find(isRecordingUrl) ?? recording;
  if (found) return found;
  throw new UsageError('export needs a recording: give recording:///path, or a context that names one');
}

export async function runExport(invocation: Invocation<typeof exportFlags>): Promise<number> {
  const { flags } = invocation;
  const { reader, range } = openRecording(await chooseRecording(invocation));
  const from = flags.from === undefined ? -Infinity : parseTimeIn(range, '--from', flags.from);
  const to = flags.to === undefined ? Infinity : parseTimeIn(range, '--to', flags.to);
  if (from > to) throw new UsageError(`--from, ${formatDate(from)}, is later than --to, ${formatDate(to)}`);
  const excerpt = excerptOf(reader, { from, to });
  const isMarkdown = flags.markdown || /\.(?:md|markdown)$/i.test(flags.output ?? '');
  if (isMarkdown && (flags.output ?? '-') === '-') {
    print(markdownOf(excerpt).trimEnd());
    return exitCodes.done;
  }
  if (flags.output === '-') throw new UsageError('only --markdown can be printed; name a file with -o');
  const [first, last] = [formatDate(excerpt.range.from), formatDate(excerpt.range.to)];
  const path = resolve(flags.output ?? `hivetop-${first.replace(' ', '-').replaceAll(':', '')}.hivetop`);
  await saveExcerpt(excerpt, path, isMarkdown ? 'markdown' : 'recording');
  notify(`saved ${first} to ${last}${isMarkdown ? '' : `; open it with: hivetop recording://${path}`}`);
  print(path);
  return exitCodes.done;
}
