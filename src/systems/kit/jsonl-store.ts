import { appendFileSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { stateFolder } from '../../state-folder.ts';
import { type Fields, parseFields } from '../../text/wire.ts';

/** Past this many, the older half is forgotten. */
const maxNotes = 2000;

/** What an action has done and its system cannot show, for the next hivetop on this account. Kept by the audit file. */
export class JsonlStore<Note> {
  readonly #file: string;
  readonly #notes = new Map<string, Note>();
  #readSize = 0;

  /** A later note takes the place of one with the same key. */
  constructor(
    name: string,
    private readonly parse: (fields: Fields) => Note | null,
    private readonly keyOf: (note: Note) => string,
  ) {
    this.#file = join(stateFolder(), name);
  }

  /** By key, oldest first. */
  read(): ReadonlyMap<string, Note> {
    try {
      const size = statSync(this.#file, { throwIfNoEntry: false })?.size ?? 0;
      if (size === this.#readSize) return this.#notes;
      this.#readSize = size;
      for (const line of readFileSync(this.#file, 'utf8').split('\n')) {
        const note = this.parse(parseFields(line) ?? {});
        if (note) this.#notes.set(this.keyOf(note), note);
      }
    } catch {
      // What this process has noted itself still holds.
    }
    return this.#notes;
  }

  note(note: Note): void {
    this.read();
    this.#notes.set(this.keyOf(note), note);
    try {
      mkdirSync(dirname(this.#file), { recursive: true, mode: 0o700 });
      if (this.#notes.size > maxNotes) this.#shorten();
      appendFileSync(this.#file, `${JSON.stringify(note)}\n`, { mode: 0o600 });
    } catch {
      // The action goes on. The audit file, in the same folder, reports the trouble.
    }
  }

  #shorten(): void {
    for (const key of [...this.#notes.keys()].slice(0, -maxNotes / 2)) this.#notes.delete(key);
    writeFileSync(this.#file, [...this.#notes.values()].map((kept) => `${JSON.stringify(kept)}\n`).join(''));
  }
}
