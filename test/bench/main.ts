// Usage: npm run bench [-- AREA…]. Prints a Markdown table.
import { readdirSync } from 'node:fs';
import { cpus } from 'node:os';
import { basename } from 'node:path';
import { isolateHome } from '../support/home.ts';
import { stopAll } from '../support/processes.ts';
import type { Result } from './measure.ts';

function figure(value: number, unit: string): string {
  const rounded = Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(2));
  return `${rounded.toLocaleString('en-US')}${unit.startsWith('%') ? '' : ' '}${unit}`.trim();
}

function row({ work, unit, ours, peer, target, higherIsBetter }: Result): string {
  const ratio = peer && (higherIsBetter ? ours / peer.value : peer.value / ours);
  const met = target !== undefined && (higherIsBetter ? ours >= target : ours <= target);
  const cells = [
    work,
    figure(ours, unit),
    peer ? `${peer.name}: ${figure(peer.value, unit)}` : '',
    ratio === undefined ? '' : `${figure(ratio, '')}x${ratio < 1 ? ', **peer wins**' : ''}`,
    target === undefined ? '' : `${figure(target, unit)}: ${met ? 'met' : '**missed**'}`,
  ];
  return `| ${cells.join(' | ')} |`;
}

const files = readdirSync(import.meta.dirname).filter(
  (name) => name.endsWith('.ts') && !['main.ts', 'measure.ts'].includes(name),
);
const areas = process.argv.length > 2 ? process.argv.slice(2) : files.map((name) => basename(name, '.ts'));

delete process.env.NODE_EXTRA_CA_CERTS;
console.log(`Node ${process.version}, ${cpus().length} cores of ${cpus()[0].model}`);
for (const area of areas) {
  isolateHome();
  try {
    const results: Result[] = await (await import(`./${area}.ts`)).run();
    console.log(
      `\n## ${area}\n\n| Work | hivetop | Peer | Ratio | Target |\n|---|---|---|---|---|\n${results.map(row).join('\n')}`,
    );
  } finally {
    await stopAll();
  }
}
