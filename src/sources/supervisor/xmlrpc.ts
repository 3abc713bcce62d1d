import { Parser } from 'htmlparser2';

export type Value = string | number | boolean | readonly Value[] | { readonly [name: string]: Value };

const maxDepth = 32;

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

/** An array or struct that is being filled, and the name of the member that comes next. */
type Open = { readonly into: unknown[] | Record<string, unknown>; name: string };

/**
 * The value of a reply, or its fault struct. Undefined for what is no whole XML-RPC reply.
 * Supervisord sends control characters unescaped, so the parser must be a lenient one.
 */
export function decodeReply(xml: string): unknown {
  if (!/<\/methodResponse>\s*$/.test(xml.slice(-64))) return undefined;
  const top: unknown[] = [];
  const outer: Open[] = [];
  let open: Open = { into: top, name: '' };
  let text = '';
  /** The last `<value>` has no type tag so far, which makes it a string. */
  let untyped = false;
  let tooDeep = false;
  const put = (value: unknown): void => {
    if (Array.isArray(open.into)) open.into.push(value);
    else if (open.name !== '__proto__') open.into[open.name] = value;
  };
  const parser = new Parser(
    {
      onopentagname(tag) {
        text = '';
        untyped = tag === 'value';
        if (tag !== 'array' && tag !== 'struct') return;
        const into = tag === 'array' ? [] : {};
        put(into);
        tooDeep ||= outer.push(open) > maxDepth;
        if (tooDeep) parser.pause();
        open = { into, name: '' };
      },
      ontext(piece) {
        text += piece;
      },
      onclosetag(tag) {
        if (tag === 'name') open.name = text;
        else if (tag === 'string' || untyped) put(text);
        else if (tag === 'int' || tag === 'i4' || tag === 'double') put(Number(text));
        else if (tag === 'boolean') put(text === '1');
        else if (tag === 'array' || tag === 'struct') open = outer.pop() ?? open;
        untyped = false;
      },
    },
    { xmlMode: true },
  );
  parser.end(xml);
  return tooDeep ? undefined : top[0];
}
