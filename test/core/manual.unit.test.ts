import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { generatedPages } from '../../scripts/reference.ts';
import { commands } from '../../src/cli/commands.ts';
import { parseInvocation } from '../../src/cli/parse.ts';

test.each(Object.entries(generatedPages()))('%s is current (npm run docs rewrites it)', (path, text) => {
  expect(readFileSync(path, 'utf8')).toBe(text);
});

const pages = ['README.md', ...readdirSync('docs', { recursive: true }).map((name) => join('docs', name))].filter(
  (page) => page.endsWith('.md'),
);
const matchesIn = (page, regex) => [...readFileSync(page, 'utf8').matchAll(regex)];

test('every link in the manual leads to a file, and to a heading in it', () => {
  const anchorsOf = (page) =>
    matchesIn(page, /^#+ (.*)/gm).map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const links = pages.flatMap((page) =>
    matchesIn(page, /\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g).map(([, file, anchor]) => ({
      page,
      target: file ? join(dirname(page), file) : page,
      anchor,
    })),
  );
  expect(links.length).toBeGreaterThan(10);
  const isBroken = ({ target, anchor }) => !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
  expect(links.filter(isBroken)).toEqual([]);
});

test("the program takes every flag in the manual's examples", () => {
  const lines = pages
    .flatMap((page) => matchesIn(page, /^```sh\n(.*?)^```/gms))
    .flatMap(([, block]) => [...block.replaceAll('\\\n', '').matchAll(/^hivetop .*/gm)].map(([line]) => line));
  expect(lines.length).toBeGreaterThan(100);
  for (const line of lines) {
    const words = line.match(/'[^']*'|"[^"]*"|\S+/g).slice(1);
    const end = words.findIndex((word) => /^(?:--$|[#|>&])/.test(word));
    const args = words.slice(0, end < 0 ? undefined : end).map((word) => word.replace(/^['"]|['"]$/g, ''));
    const command = commands.find(({ name }) => name === args[0]);
    expect(() => parseInvocation(command ?? commands[0], args.slice(command ? 1 : 0), []), line).not.toThrow();
  }
});
