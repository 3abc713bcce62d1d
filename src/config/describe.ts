import { cleanName } from '../text/clean.ts';
import { configPath } from './load.ts';
import type { Resolution } from './resolve.ts';
import { maskUrl } from './source-urls.ts';

type Value = string | number | boolean | null | readonly string[];
export type Part = { readonly value: Value; readonly from: string | null };

/** Everything that is in force, with no password, keyed as in the config file. */
export function describeSettings({ settings, hasFile, contexts, tlsFiles, origins }: Resolution): Record<string, Part> {
  const part = (key: string, value: Value): [string, Part] => [key, { value, from: origins[key] ?? 'default' }];
  const group = (name: string, values: Readonly<Record<string, Value>>): [string, Part][] =>
    Object.entries(values).map(([key, value]) => part(`${name}.${key}`, value));
  const sources = settings.sources.map(maskUrl);
  return Object.fromEntries([
    ['file', { value: configPath(), from: hasFile ? null : 'not found' }],
    ['contexts', { value: contexts, from: null }],
    ['context', { value: settings.context, from: null }],
    ['sources', { value: sources, from: sources.length > 0 ? (origins.sources ?? null) : null }],
    ...(settings.recording === null ? [] : [part('recording', settings.recording)]),
    part('readOnly', settings.readOnly),
    part('protected', settings.protected),
    part('intervalSeconds', settings.intervalMs && settings.intervalMs / 1000),
    part('watchSeconds', settings.watchSeconds),
    ...Object.entries(settings.services).flatMap(([name, service]) =>
      Object.entries(service).map(([key, value]): [string, Part] => [
        `services.${name}.${key}`,
        { value, from: origins[`services.${name}`] ?? null },
      ]),
    ),
    ...group('thresholds', settings.thresholds),
    ...group('patterns', settings.patterns),
    ...group('tls', tlsFiles),
  ]);
}

/** One line for each part, and for each item of a list. */
export function formatParts(parts: Readonly<Record<string, Part>>): string {
  const width = Math.max(...Object.keys(parts).map((key) => key.length));
  const lines = Object.entries(parts).flatMap(([key, { value, from }]) => {
    const items = [value].flat();
    return (items.length > 0 ? items : [null]).map((item, index) => {
      const line = `${(index === 0 ? key : '').padEnd(width)}  ${item ?? 'none'}`;
      return cleanName(from ? `${line.padEnd(width + 8)}  (${from})` : line, Infinity);
    });
  });
  return lines.join('\n');
}
