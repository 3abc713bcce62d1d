import { memoizeLast } from '../../columns/memoize.ts';
import { splitFields } from '../../logs/headline.ts';
import { fieldTerm, parseTerms } from '../../logs/terms.ts';
import { type LogEntry, levelNames } from '../../model/log-entry.ts';
import { formatDate } from '../../text/format.ts';
import { muted, styled } from '../../text/styled.ts';
import { TextPage } from '../details/text-page.ts';
import { type Entry, entries, paragraph, sections } from '../text/blocks.ts';
import { clip, hang, type Line, plainText, spaces } from '../text/line.ts';
import type { LogScope, Page, Screen } from '../view.ts';
import { levelStyle, milliseconds } from './entry-lines.ts';
import { copyEntry } from './save.ts';

/** One entry, whole. `follow` opens the entries that share a field's value. */
export function entryPage(screen: Screen, entry: LogEntry, follow: (scope: LogScope) => void): Page {
  const { time, level, service, host, pool, pid, message } = entry;
  const { fields } = splitFields(entry);
  const followable = fields.filter(([, value]) => value !== '' && value.length <= 200 && !value.includes('\n'));
  const likeliest = [/j(ob)?.?id$/i, /(request|req|trace|correlation).?id$/i, /(?<![pt])id$/i]
    .map((name) => followable.findIndex(([key]) => name.test(key)))
    .find((at) => at >= 0);
  let selected = likeliest ?? 0;
  const about: Entry[] = [
    ['Time', formatDate(time) + milliseconds(time)],
    ['Level', styled(levelStyle(level), levelNames[level - 1] ?? '')],
    ['Service', service],
    ['Host', host],
    ['Pool', pool],
    ['Pid', pid?.toString()],
  ];
  const keyWidth = fields.reduce((widest, [key]) => Math.max(widest, Math.min(20, key.length)), 0);
  const fieldLines = (width: number): Line[] =>
    fields.flatMap((field) => {
      const [key, value] = field;
      const lead =
        field === followable[selected] ? [styled('title', '> '), styled('selected', key)] : [muted(`  ${key}`)];
      const gap = spaces(2 + Math.max(0, keyWidth - key.length));
      return value.split('\n').flatMap((row, at) => hang(at === 0 ? [...lead, gap] : ['    '], [row], width));
    });
  const textFor = memoizeLast((_selected: number) =>
    memoizeLast((width: number) =>
      sections([
        ['', entries(about, width, 8)],
        ['', paragraph(message, width)],
        ['Fields', fieldLines(width)],
      ]),
    ),
  );
  const select = (by: number) => (): void => {
    selected = (selected + by + followable.length) % followable.length;
  };
  return new TextPage('Log entry', {
    text: () => textFor(selected),
    handlers() {
      const field = followable[selected];
      const label = plainText(clip([field?.join('=') ?? ''], 40));
      return {
        open: field && {
          hint: `follow ${label}`,
          run: () => follow({ label, terms: parseTerms(fieldTerm(...field)) }),
        },
        previous: followable.length > 1 && select(-1),
        next: followable.length > 1 && { hint: 'other field', run: select(1) },
        copy: { hint: 'copy', run: () => copyEntry(screen, entry) },
      };
    },
  });
}
