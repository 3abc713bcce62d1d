import fc from 'fast-check';
import stringWidth from 'string-width';
import { expect, test } from 'vitest';
import { styled } from '../../src/text/styled.ts';
import { cellWidth, graphemes, isPlain } from '../../src/ui/terminal/cells.ts';
import { bars } from '../../src/ui/text/graph.ts';
import { pad, plainText, wrap } from '../../src/ui/text/line.ts';
import { detectTheme } from '../../src/ui/text/theme.ts';

const text = fc.string({ unit: fc.constantFrom(...'ab  ─│▆…≥é日本', 'e\u0301', '👍', '👩‍👩‍👧', '🇪🇸'), maxLength: 30 });
const style = fc.constantFrom('muted', 'strong', 'selected', 'title', 'bad', 'match');
const line = fc.array(
  fc.oneof(
    text,
    fc.tuple(style, text).map((pair) => styled(...pair)),
  ),
  { maxLength: 6 },
);

test('every character taken as plain is one cell and one grapheme', () => {
  const plain = Array.from({ length: 0x3000 }, (_, code) => String.fromCharCode(code)).filter(isPlain);
  expect(plain.filter((character) => stringWidth(character) !== 1)).toEqual([]);
  expect([...new Intl.Segmenter().segment(plain.join(''))]).toHaveLength(plain.length);
});

test('every character is measured as the library does, also beside its neighbours in Unicode', () => {
  for (let start = 0x3000; start < 0xd800; start += 64) {
    const block = String.fromCharCode(...Array.from({ length: 64 }, (_, at) => start + at));
    expect([cellWidth(block), graphemes(block).length]).toEqual([
      stringWidth(block),
      [...new Intl.Segmenter().segment(block)].length,
    ]);
  }
  for (const edge of '\u3040\u3041\u3096\u3099\u30a1\u30fc\ud7a3\ud7b0')
    expect(cellWidth(`a${edge}`)).toBe(stringWidth(`a${edge}`));
});

test('padding gives the exact width, and wrapping loses and splits nothing', () => {
  fc.assert(
    fc.property(line, fc.integer({ min: 2, max: 60 }), (spans, width) => {
      expect(cellWidth(plainText(spans))).toBe(stringWidth(plainText(spans)));
      expect(stringWidth(plainText(pad(spans, width)))).toBe(width);
      const rows = wrap(spans, width).map(plainText);
      expect(rows.flatMap(graphemes)).toEqual(graphemes(plainText(spans)));
      expect(Math.max(...rows.map((row) => stringWidth(row)))).toBeLessThanOrEqual(width);
    }),
  );
});

test('a trend tells apart the time before it began, a gap, zero and nearly zero', () => {
  expect(bars([null, 0, 0.01, null, 100], 1, 0, 100)).toEqual([' ▁▂·▆']);
});

test.each([
  [{}, 'dark', false],
  [{ NO_COLOR: '1' }, 'none', false],
  [{ COLORFGBG: '0;15', LANG: 'de_DE.utf8' }, 'light', false],
  [{ LANG: 'en_US.UTF-8', LC_ALL: 'de_DE.ISO-8859-1' }, 'dark', true],
  [{ TERM: 'linux' }, 'dark', true],
])('the environment %j chooses the look', (env, palette, ascii) => {
  expect(detectTheme(env, false)).toEqual({ palette, ascii });
});
