import { unique } from '../../../collections.ts';
import { SourceError, UsageError } from '../../../errors.ts';
import type { SourceAddress } from '../../../model/address.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatList } from '../../../text/format.ts';
import type { Manager } from './manager.ts';
import type { Unit } from './units.ts';

/** systemd forgets an instance once it has stopped, so it is asked for by name for this long. */
const rememberMs = 600_000;
const longestName = 255;

/** `mail` stands for that unit or for the instances of that template, and `mail@` for the instances. */
function patternsOf(typed: string): string[] {
  const name = typed.replace(/\.service$/, '').replace(/@$/, '@*');
  return (/[@*]/.test(name) ? [name] : [name, `${name}@*`]).map((stem) => `${stem}.service`);
}

/** Only a pattern's last `*` ever has to give way, so no pattern is slow. */
function toRegex(pattern: string): RegExp {
  const parts = pattern
    .split('*')
    .map((part) => part.replace(/[.\\]/g, '\\$&').replace(/\?/g, '.').replace(/\[!/g, '[^'));
  const middle = parts.slice(1, -1).map((part, at) => `(?=(.*?${part}))(?:\\${at + 1})`);
  return new RegExp(`^${parts[0]}${middle.join('')}${parts.length > 1 ? `.*${parts.at(-1)}` : ''}$`);
}

/** The units that a URL names. It outlives connections. */
export class Selection {
  /** As the user wrote them. With none, it is every service that runs or has failed. */
  readonly typed: readonly string[];
  readonly #patterns: readonly string[];
  readonly #regexes: readonly (readonly RegExp[])[];
  /** When each unit was last seen at work. */
  readonly #known = new Map<string, number>();

  constructor({ params, label }: SourceAddress) {
    this.typed = params.getAll('unit').flatMap((list) => list.split(',').map((name) => name.trim()));
    for (const name of this.typed) {
      const isName = name.length <= longestName && /^(?:[\w:.@\\*?-]|\[!?(?:\w-\w|\w)+\])+$/.test(name);
      const isOrdered = [...name.matchAll(/\[[^\]]*\]/g)].every(([set]) =>
        [...set.matchAll(/(\w)-(\w)/g)].every(([, from = '', to = '']) => from <= to),
      );
      if (!isName || !isOrdered || /^@|\.(?:target|timer|socket|slice|scope|mount|path)$/.test(name))
        throw new UsageError(`${label}: "${cleanName(name)}" names no service; write unit=mail, or unit=mail@*`);
    }
    const groups = (this.typed.length > 0 ? this.typed : ['*']).map(patternsOf);
    this.#patterns = groups.flat();
    this.#regexes = groups.map((patterns) => patterns.map(toRegex));
  }

  has(name: string): boolean {
    return this.#regexes.some((regexes) => regexes.some((regex) => regex.test(name)));
  }

  /** What was typed and matches none of these. */
  unmatched(units: readonly Unit[]): string[] {
    const isFound = (regex: RegExp): boolean => units.some(({ address }) => regex.test(address));
    return this.typed.filter((_, at) => !this.#regexes[at]?.some(isFound));
  }

  remember(name: string): void {
    if (this.has(name)) this.#known.set(name, performance.now());
  }

  async list(manager: Manager, signal: AbortSignal): Promise<Unit[]> {
    for (const [name, at] of this.#known) if (performance.now() - at > rememberMs) this.#known.delete(name);
    const listed = await manager.show(this.#patterns, signal);
    const names = new Set(listed.map(({ address }) => address));
    const forgotten = [...this.#known.keys()].filter((name) => !names.has(name));
    // A template with no instance at work shows its first, so that it can be started.
    const firsts = this.unmatched(listed).flatMap((name) => patternsOf(name).at(-1)?.replace(/@\*\./, '@1.') ?? []);
    const more = unique([...forgotten, ...firsts]).filter((name) => !/[*?[]/.test(name));
    const all = more.length > 0 ? [...listed, ...(await manager.show(more, signal))] : listed;
    const units = this.typed.length > 0 ? all : all.filter((unit) => this.#isOfInterest(unit));
    for (const { address, phase } of units) if (phase !== 'down') this.remember(address);
    if (units.length === 0 && this.typed.length > 0) {
      const other = manager.scope === 'user' ? 'leave out scope=user for' : "add scope=user for this user's, not";
      throw new SourceError(
        `no service matches ${formatList(this.typed)}; see ${manager.command} list-units, or ${other} the system's`,
      );
    }
    return units;
  }

  #isOfInterest({ address, type, phase, activeState }: Unit): boolean {
    return type !== 'oneshot' && (phase !== 'down' || activeState === 'failed' || this.#known.has(address));
  }
}
