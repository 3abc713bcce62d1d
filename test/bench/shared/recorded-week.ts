import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileKinds, fileName, partMs, partsInFolder } from '../../../src/protocols/recording-format/parts.ts';
import { ChainEncoder, firstLine, RecordIndex } from '../../../src/protocols/recording-format/records.ts';
import { logEntry, recorderIn, SimulatedFleet, start } from '../../recording/simulated-fleet.ts';

/** An hour of 100 workers and 20 queues, with three findings and five log entries a second. */
export function recordHour(folder: string): void {
  const [recorder, fleet] = [recorderIn(folder), new SimulatedFleet()];
  for (let second = 0; second <= 3600; second++) {
    const time = start + second * 1000;
    fleet.failing = Math.floor(second / 60) % 20 === 10;
    fleet.run(recorder, time, 1, false);
    for (const { service, pid, jobs } of fleet.workers.slice(0, 5))
      recorder.log(logEntry(time, `job ${jobs} done`, { service, pid }));
  }
}

/** The same records with other times in their headers, as docs/recording.md lays those out. */
function shifted({ records }, stored: Buffer, shift: number): Buffer {
  const bytes = Buffer.from(stored);
  for (const { from, to, offset } of records) {
    const header = bytes.subarray(offset - records[0].offset);
    header.writeUIntBE(from + shift, 1, 6);
    header.writeUIntBE(to + shift, 7, 6);
    header[17] = header.subarray(0, 17).reduce((sum, byte) => (sum * 31 + byte + 1) & 255, 0);
  }
  return bytes;
}

/** Events and log entries hold their own times. */
const shiftValue = {
  events: (events, shift) => events.map((event) => ({ ...event, time: event.time + shift })),
  logs: (columns, shift) => ({ ...columns, time: columns.time.with(0, columns.time[0] + shift) }),
};

/** Writes a recorded hour again for each hour of a week. Only the hours in `withLogs` get its logs. */
export function repeatForWeek(hour: string, week: string, withLogs: readonly number[]): void {
  const [{ files }] = partsInFolder(hour);
  for (const kind of fileKinds) {
    const index = new RecordIndex(files[kind]);
    const chains = index.chains().map((chain) => {
      return {
        chain,
        bytes: index.bytes(chain),
        values: shiftValue[kind] && [...index.values(chain, (value) => value)],
      };
    });
    for (let at = 0; at < 168; at++) {
      const shift = at * partMs;
      const path = join(week, fileName({ number: at + 1, from: start + shift }, kind));
      writeFileSync(path, firstLine('recording'));
      if (kind === 'logs' && !withLogs.includes(at)) continue;
      for (const { chain, bytes, values } of chains) {
        const encoder = new ChainEncoder(chain.kind);
        const encode = (value, at: number): Buffer => {
          const { from, to } = chain.records[at];
          return encoder.encode({ from: from + shift, to: to + shift }, shiftValue[kind](value, shift));
        };
        appendFileSync(path, values ? Buffer.concat(values.map(encode)) : shifted(chain, bytes, shift));
      }
    }
  }
}
