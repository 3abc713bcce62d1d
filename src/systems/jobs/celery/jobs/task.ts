import { createHash } from 'node:crypto';
import type { Facts } from '../../../../model/observation.ts';
import { cleanName } from '../../../../text/clean.ts';
import { asAmount, asFields, asName, type Fields } from '../../../../text/wire.ts';
import { bodyJson, bodyOf, etaOf, taskFields } from '../message.ts';

/** Celery shortens `argsrepr` at about this length, and below three levels of nesting. */
const reprLimit = 1000;
const shortened = /[\s[(][[{(]\.\.\.[\]})]/;

/** The stored text of a task may lack some of its arguments. */
export function mayHideArguments(stored: string): boolean {
  return stored.length > 2 * reprLimit || shortened.test(stored) || !stored.includes('argsrepr');
}

/** One task message. */
export class Task {
  readonly #fields: Fields;

  constructor(private readonly envelope: Fields | null) {
    this.#fields = taskFields(envelope);
  }

  get name(): string {
    return asName(this.#fields.task) ?? (this.envelope ? '(not a Celery task)' : '(not JSON)');
  }

  get eta(): number | null {
    return etaOf(this.#fields);
  }

  get retries(): number | null {
    return asAmount(this.#fields.retries);
  }

  /** As its sender wrote them for monitors, which may be to hide them. Where Celery has shortened that, from the body. */
  get arguments(): string {
    const reprs = [this.#fields.argsrepr, this.#fields.kwargsrepr].filter((repr) => typeof repr === 'string');
    const isWhole = reprs.length > 0 && !reprs.some((repr) => repr.length >= reprLimit || shortened.test(repr));
    return (
      (isWhole ? null : bodyJson(this.envelope)) ??
      (reprs.filter((repr) => repr !== '{}').join(' ') || '(cannot be read)')
    );
  }

  /** Other tasks run only after it has. Where the body cannot be read, any member of a group may be such. */
  get isAwaited(): boolean {
    const body = bodyOf(this.envelope);
    const { chord, chain } = asFields(Array.isArray(body) ? body[2] : body) ?? {};
    return body === null ? Boolean(this.#fields.group) : Boolean(chord || (Array.isArray(chain) && chain.length > 0));
  }

  get facts(): Facts {
    const { origin, expires, group, parent_id: parent } = this.#fields;
    const { priority } = asFields(this.envelope?.properties) ?? {};
    const values = {
      Priority: priority,
      'Sent by': origin,
      Expires: expires,
      Group: group,
      'Parent task': parent,
      Format: this.envelope?.['content-type'],
    };
    return Object.fromEntries(
      Object.entries(values).flatMap(([label, value]) =>
        asName(value) === null ? [] : [[label, cleanName(String(value))]],
      ),
    );
  }

  /** `stored` is what tells a message without an id from others. */
  idOr(stored: string): string {
    return asName(this.#fields.id) ?? createHash('sha1').update(stored).digest('hex').slice(0, 12);
  }
}
