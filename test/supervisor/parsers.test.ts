import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SourceError } from '../../src/errors.ts';
import { marks } from '../../src/process/output/patterns.ts';
import { parseExits } from '../../src/systems/keepers/supervisord/daemon-log.ts';
import { logFiles } from '../../src/systems/keepers/supervisord/output/files.ts';
import { readOverRpc } from '../../src/systems/keepers/supervisord/output/rpc.ts';
import { parsePrograms, programNames } from '../../src/systems/keepers/supervisord/programs.ts';
import { parseSlot, parseSlots } from '../../src/systems/keepers/supervisord/slots.ts';
import { decodeReply, encodeCall } from '../../src/systems/keepers/supervisord/xmlrpc.ts';
import { Matchers } from '../../src/systems/kit/output-matchers.ts';
import { parseRunId, runId } from '../../src/systems/kit/slots/run.ts';
import { readCommand } from '../../src/systems/profiles/command.ts';
import { tempDir } from '../support/processes.ts';
import { startSupervisord } from '../support/supervisord.ts';

const slot = (fields) => parseSlot({ group: 'g', name: 'w', statename: 'RUNNING', ...fields });
const anyText = fc.string({ unit: 'binary' });

describe('XML-RPC', () => {
  const reply = (body) => `<methodResponse><params><param>${body}</param></params></methodResponse>\n`;
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      anyText,
      fc.integer(),
      fc.boolean(),
      fc.array(tie('value'), { maxLength: 4 }),
      fc.dictionary(fc.stringMatching(/^[a-z]{1,6}$/), tie('value'), { maxKeys: 4, noNullPrototype: true }),
    ),
  }));
  const asReply = (sent) => encodeCall('m', [sent]).replaceAll('methodCall>', 'methodResponse>');

  test('a value comes back as it was, and a reply that is cut short gives none', () => {
    fc.assert(
      fc.property(value, fc.nat(), (sent, cut) => {
        const xml = asReply(sent);
        expect(decodeReply(xml)).toEqual(sent);
        expect(decodeReply(xml.slice(0, cut % xml.length))).toBeUndefined();
      }),
    );
  });

  test('any order of tags is read without throwing, and deep nesting is refused', () => {
    const tags = ['value', 'array', 'struct', 'name', 'int', 'string'].flatMap((tag) => [`<${tag}>`, `</${tag}>`]);
    fc.assert(
      fc.property(
        fc.array(fc.oneof(fc.constantFrom(...tags), anyText)),
        (parts) => void decodeReply(reply(parts.join(''))),
      ),
    );
    expect(decodeReply(reply('<value><array><data>'.repeat(100_000)))).toBeUndefined();
    expect(decodeReply(reply('<value>bare &lt;&amp;lt;&gt;</value>'))).toBe('bare <&lt;>');
  });
});

test('a process list of any shape gives slots or a clear error', () => {
  fc.assert(
    fc.property(fc.anything(), (anything) => {
      for (const list of [
        anything,
        [anything],
        [{ group: 'g', name: 'w', statename: 'X', pid: anything, spawnerr: anything }],
      ]) {
        try {
          for (const { pid } of parseSlots(list)) expect(pid === null || pid > 0).toBe(true);
        } catch (error) {
          expect(error).toBeInstanceOf(SourceError);
        }
      }
    }),
  );
});

test('a run id gives its parts back', () => {
  const run = fc.record({ address: anyText, pid: fc.option(fc.integer({ min: 1 })), start: fc.nat() });
  fc.assert(fc.property(run, (parts) => void expect(parseRunId(runId(parts))).toEqual(parts)));
});

test('an error that quotes the command line is cut short', () => {
  expect(slot({ spawnerr: "can't parse command 'worker --key=\"s3cret': No closing quotation" }).error).toBe(
    "can't parse command",
  );
});

test.each([
  ['work', { work_00: 'a', work_01: 'a' }, ['work', 'work']],
  ['work', { 0: 'a -n 0', 1: 'a -n 1' }, ['work', 'work']],
  ['app', { web: 'a', mail_00: 'b -n 0', mail_01: 'b -n 1' }, ['web', 'mail', 'mail']],
  ['shards', { shard1: 'a', shard2: 'a' }, ['shard1', 'shard2']],
  ['shard', { shard1: 'a 1', shard2: 'a 2' }, ['shard1', 'shard2']],
])('the programs of group %s with %o', (group, commands, expected) => {
  const infos = Object.entries(commands).map(([name, command]) => ({ group, name, command, stopsignal: 15 }));
  expect([...programNames(infos.map(slot), parsePrograms(infos)).values()]).toEqual(expected);
});

test.each([
  ['[2027-01-02 10:00:00][12] Processed:  App\\Jobs\\Mail', marks.ok],
  ['[2027-01-02 10:00:00][12] Failed:     App\\Jobs\\Mail', marks.fail],
  ['  2027-01-02 10:00:00 App\\Jobs\\Mail ........ RUNNING', 0],
  ['  2027-01-02 10:00:00 App\\Jobs\\Mail ........ 12.31ms DONE', marks.ok],
  ['  2027-01-02 10:00:00 App\\Jobs\\Mail ........ 1s FAIL', marks.fail],
  ['{"level":"warning","job":"Mail","status":"released_after_exception"}', marks.fail],
])("Laravel's line %s", (line, mark) => {
  expect([...new Matchers({}).for(readCommand('php artisan queue:work')).match([line])]).toEqual([mark]);
});

describe("the daemon's log", () => {
  const line = (ms, text) =>
    `${new Date(ms).toISOString().replace('T', ' ').replace('.', ',').slice(0, -1)} INFO ${text}\n`;

  test('gives the true time of an exit in any zone, among any other lines', () => {
    const start = 1_800_000_000;
    fc.assert(
      fc.property(fc.integer({ min: -48, max: 56 }), anyText, (quarters, noise) => {
        const local = start * 1000 + quarters * 900_000;
        const text = `${noise}\n${line(local - 9000, "spawned: 'w' with pid 7")}${line(local - 1000, 'exited: w (exit status 3; not expected)')}${line(local + 400, "spawned: 'w' with pid 8")}`;
        expect(parseExits(text, [slot({ pid: 8, start })])).toMatchObject([
          { at: start * 1000 - 1000, run: { pid: 7, start: start - 9 }, cause: 'exit status 3', expected: false },
        ]);
      }),
    );
  });
});

test('through Supervisord, all text around bad bytes is read', async () => {
  const path = join(tempDir(), 'log');
  const server = await startSupervisord({ w: { command: 'sleep 1000', startsecs: 0, stdout_logfile: path } });
  const [file] = logFiles(parseSlots(await server.slots()));
  const asText = (bytes) => bytes.toString().replace(/\ufffd+/g, '?');
  async function check(bytes) {
    writeFileSync(path, bytes);
    const chunk = (await readOverRpc(server.client, [{ file, cursor: null, limit: 2 ** 20 }])).get(file);
    expect([asText(chunk.bytes), chunk.gap]).toEqual([asText(bytes), null]);
  }
  const piece = fc.oneof(
    fc.constantFrom('plain text\n', 'привет', '日本語のログ', '😀', 'é').map((text) => Buffer.from(text)),
    fc.integer({ min: 0xc0, max: 0xff }).map((byte) => Buffer.from([byte])),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(piece, { maxLength: 30 }), (pieces) =>
      check(Buffer.concat([...pieces, Buffer.from('\n')])),
    ),
    // Each run takes the daemon up to a hundred calls, so a long fuzzing run ends by the clock.
    { numRuns: Math.ceil(fc.readConfigureGlobal().numRuns / 5), interruptAfterTimeLimit: 60_000 },
  );
  await check(Buffer.from(`${'\xc0'.repeat(8)}\n`, 'latin1'));
  await check(Buffer.from('日本語のログです\n'.repeat(5000)).subarray(1));
  await check(Buffer.from('Envoi r\xe9ussi au client 12345, dossier clos\n'.repeat(100), 'latin1'));
});
