const deepest = 64;
const head = /N;|([bidrR]):([^;]{1,40});|([sEOC]):(\d{1,9}):"|a:(\d{1,9}):\{/y;
const bodyStart = /:(\d{1,9}):\{/y;

class Malformed extends Error {}

/** Reads what PHP's `serialize` wrote as plain text: nothing in it is ever built or run. Lengths count bytes. */
class SerializedReader {
  #at = 0;

  constructor(
    /** One character for each byte. */
    private readonly bytes: string,
    private readonly keeps: (property: string) => boolean,
  ) {}

  value(depth: number): string {
    if (depth > deepest) throw new Malformed();
    const [, scalar, text = '', quoted, length, count] = this.#take(head);
    if (count !== undefined) return this.#array(this.#pairs(Number(count), depth));
    if (scalar === 'b') return String(text === '1');
    if (scalar === 'r' || scalar === 'R') return '"(reference)"';
    if (scalar) return /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:E[+-]?\d+)?$/.test(text) ? text : JSON.stringify(text);
    if (!quoted) return 'null';
    const name = JSON.stringify(Buffer.from(this.#skip(Number(length), '"'), 'latin1').toString());
    if (quoted === 's' || quoted === 'E') {
      this.#skip(0, ';');
      return name;
    }
    const size = Number(this.#take(bodyStart)[1]);
    if (quoted === 'C') {
      // The class wrote these bytes in a form of its own.
      this.#skip(size, '}');
      return `{"(class)":${name}}`;
    }
    // A private or protected property's name has its class or a star in front, between NULs.
    const properties = this.#pairs(size, depth).map(
      ([key, value]) => `${asKey(key).replace(/^".*\\u0000/, '"')}:${value}`,
    );
    return `{${(depth === 0 ? properties.filter(this.keeps) : [`"(class)":${name}`, ...properties]).join(',')}}`;
  }

  #array(pairs: readonly (readonly [string, string])[]): string {
    const isList = pairs.every(([key], at) => key === String(at));
    const items = pairs.map(([key, value]) => (isList ? value : `${asKey(key)}:${value}`)).join(',');
    return isList ? `[${items}]` : `{${items}}`;
  }

  #pairs(count: number, depth: number): [string, string][] {
    const pairs: [string, string][] = [];
    while (pairs.length < count) pairs.push([this.value(depth + 1), this.value(depth + 1)]);
    this.#skip(0, '}');
    return pairs;
  }

  #take(regex: RegExp): RegExpExecArray {
    regex.lastIndex = this.#at;
    const match = regex.exec(this.bytes);
    if (!match) throw new Malformed();
    this.#at = regex.lastIndex;
    return match;
  }

  /** Gives the next `length` bytes, which `end` must follow. */
  #skip(length: number, end: string): string {
    if (this.bytes[this.#at + length] !== end) throw new Malformed();
    this.#at += length + 1;
    return this.bytes.slice(this.#at - length - 1, this.#at - 1);
  }
}

function asKey(json: string): string {
  return json.startsWith('"') ? json : JSON.stringify(json);
}

/** `keeps` chooses among the outer object's properties, each given as `"name":value`. Null for malformed text. */
export function serializedToJson(text: string, keeps: (property: string) => boolean = () => true): string | null {
  try {
    return new SerializedReader(Buffer.from(text).toString('latin1'), keeps).value(0);
  } catch (error) {
    if (error instanceof Malformed) return null;
    throw error;
  }
}
