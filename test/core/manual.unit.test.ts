import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { generatedPages } from '../../scripts/reference.ts';

test.each(Object.entries(generatedPages()))('%s is current (npm run docs rewrites it)', (path, text) => {
  expect(readFileSync(path, 'utf8')).toBe(text);
});

test('every link in the manual leads to a file', () => {
  const pages = ['README.md', ...readdirSync('docs', { recursive: true }).map((name) => join('docs', name))];
  const links = pages
    .filter((page) => page.endsWith('.md'))
    .flatMap((page) =>
      [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:)([^)#]+)/g)].map(([, target]) =>
        join(dirname(page), target),
      ),
    );
  expect(links.length).toBeGreaterThan(10);
  expect(links.filter((path) => !existsSync(path))).toEqual([]);
});
