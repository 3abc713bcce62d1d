import { SourceError } from '../../../errors.ts';

export type Value = string | number | boolean | readonly Value[] | { readonly [name: string]: Value };

const maxDepth = 32;
/** Enough for the settings of 30,000 processes. */
const maxValues = 1_000_000;

function encodeValue(value: Value): string {
  if (typeof value === 'string')
    return `<string>${value.replace(/[&<>\r]/g, (sign) => `&#${sign.charCodeAt(0)};`)}</string>`;
  if (typeof value === 'number') return `<int>${value}</int>`;
  if (typeof value === 'boolean') return `<boolean>${Number(value)}</boolean>`;
  if (Array.isArray(value)) return `<array><data>${value.map(wrapValue).join('')}</data></array>`;
  const members = Object.entries(value).map(
    ([name, item]) => `<member><name>${name}</name>${wrapValue(item)}</member>`,
  );
  return `<struct>${members.join('')}</struct>`;
}

function wrapValue(value: Value): string {
  return `<value>${encodeValue(value)}</value>`;
}

export function encodeCall(method: string, params: readonly Value[]): string {
  const encoded = params.map((param) => `<param>${wrapValue(param)}</param>`).join('');
  return `<?xml version="1.0"?><methodCall><methodName>${method}</methodName><params>${encoded}</params></methodCall>`;
}

/** An array or struct that is being filled. */
type Open = unknown[] | Record<string, unknown>;

/** A value, with its name if it has one: a scalar's type and text, an opening, or untyped text. Or else a closing. */
const tokens =
  /(?:<name>([^<]*)<\/name>\s*)?<value>(?:\s*<(string|int|i4|double|boolean)>([^<]*)|\s*<(array|struct)>|([^<]*)<\/value>)|<\/(?:array|struct)>/g;

/** Supervisord sends only named entities. A function is kept for the others, as it takes memory for each match. */
function decodeText(text: string): string {
  if (!text.includes('&')) return text;
  const rest = text
    .replace(/&lt;/g, '<')
    .replace(/&gt;/g, '>')
    .replace(/&quot;/g, '"');
  if (!rest.includes('&#')) return rest.replace(/&amp;/g, '&');
  return rest.replace(/&(?:amp|#(\d{1,6}));/g, (_, code) => (code ? String.fromCodePoint(Number(code)) : '&'));
}

/**
 * The value of a reply, or its fault struct. Undefined for what is no whole XML-RPC reply.
 * Supervisord sends control characters unescaped, which a strict XML parser refuses.
 */
export function decodeReply(xml: string): unknown {
  if (!/<\/methodResponse>\s*$/.test(xml.slice(-64))) return undefined;
  const top: unknown[] = [];
  const outer: Open[] = [];
  let open: Open = top;
  let values = 0;
  tokens.lastIndex = 0;
  for (let token = tokens.exec(xml); token; token = tokens.exec(xml)) {
    const type = token[2];
    const text = token[3] ?? token[5];
    const opening = token[4];
    let value: unknown;
    if (opening) value = opening === 'array' ? [] : {};
    else if (text === undefined) {
      open = outer.pop() ?? open;
      continue;
    } else if (type === 'string' || type === undefined) value = decodeText(text);
    else value = type === 'boolean' ? text === '1' : Number(text);

    if (++values > maxValues) throw new SourceError('a reply holds over 1,000,000 values');
    if (Array.isArray(open)) open.push(value);
    else if (token[1] !== '__proto__') open[token[1] ?? ''] = value;
    if (!opening) continue;
    if (outer.push(open) > maxDepth) return undefined;
    open = value as Open;
  }
  return top[0];
}
