import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'vitest';
import { tempDir } from '../support/processes.ts';
import { capped, mib, nested } from './capped.ts';

function save(name, text) {
  const file = join(tempDir(), name);
  writeFileSync(file, text);
  return file;
}

const asConfig = (text) => capped(['config'], { env: { HIVETOP_CONFIG: save('config.json', text) } });
const asPoolFile = (text) => capped(['run', '--file', save('pool.json', text)]);
const asBusFile = (text) =>
  capped(['config'], { env: { BEEKEEPER_CONFIG_DIR: dirname(save('bus.config.json', text)) } });

describe.concurrent('a file of settings', () => {
  const contexts = Array.from({ length: 20_000 }, (_, at) => `"c${at}":{"sources":"redis://127.0.0.1/${at}"}`);

  test.for([
    ['20,000 contexts in exactly 1 MiB', () => asConfig(`{"contexts":{${contexts}}}`.padEnd(mib))],
    ['one text of 1 MiB', () => asBusFile(`[{"bus_id":"a","note":"${'x\\n'.repeat(349_000)}"}]`)],
    ['32 levels', () => asBusFile(`[{"bus_id":"a","note":${nested(30)}}]`)],
  ])('is read with %s', async ([, read], { expect }) => {
    expect(await read()).toMatchObject({ code: 0, stderr: '' });
  });

  test.for([
    ['a byte more than 1 MiB', () => asConfig('{}'.padEnd(mib + 1)), 'is larger than 1 MiB'],
    ['no end', () => capped(['run', '--file', '/dev/zero']), 'is larger than 1 MiB'],
    ['33 levels', () => asBusFile(`[{"bus_id":"a","note":${nested(31)}}]`), 'nested more than 32 deep'],
    ['500,000 levels', () => asPoolFile(nested(500_000)), 'nested more than 32 deep'],
    ['500,000 mistakes', () => asBusFile(`[${'0,'.repeat(500_000)}]`), '1:2: each item of the file must be an object'],
    [
      '500,000 mistakes in one list',
      () => asConfig(`{"contexts":{"a":{"sources":[${'0,'.repeat(500_000)}]}}}`),
      'each item of "sources" must be text',
    ],
    ['1,001 workers', () => asPoolFile('{"services":{"a":{"command":"true","count":1001}}}'), 'must be at most 1000'],
  ])('is refused with %s', async ([, read, message], { expect }) => {
    expect(await read()).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });
});
