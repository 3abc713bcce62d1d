const mask = '***';

const secretWords =
  'pass(?:word|wd|phrase)|(?<![a-z])(?:pass|auth|cv[cv]|ssn)(?![a-z])|pwd|secret|token(?!i[sz])|(?:api|access|private|signing|encryption)[_-]?key|' +
  'authorization|credential|cookie|session[_-]?id|card[_-]?number';

/** A key as JSON, JSON inside a string, Ruby, serialised PHP, YAML or a query string has it, up to its value. */
const secretKey = new RegExp(
  `(?:${secretWords})[\\w-]{0,40}(\\\\{0,7}["'])?[ \\t]{0,4}(=>|=|:|;s:\\d+:)\\s{0,40}`,
  'gi',
);
const urlPassword = /(:\\?\/\\?\/[^\s:/@"]{0,200}:)[^\s/"]{1,500}@/g;
const flagValue =
  /(--[\w-]{0,40}(?:pass(?:word|wd|phrase)|secret|token|(?:api|access)-key) {1,4})(?:'[^'"\\]{1,500}'|\\{0,7}"[^"\\\s,:}\]][^"\\]{0,500}\\{0,7}"|[^-\s"'\\][^\s"'\\]*)/gi;
/** Keys that are no ordinary words of a sentence, as "token" is. MySQL says "using password: YES". */
const sureKey = /(?:(?<![a-z])(?:pass(?:word|wd|phrase)|pwd|secret)|[_-](?:token|key))[ \t]*:\s*$/i;
const noSecret = /:|(?:YES|NO)\b/y;
const openingQuote = /\\{0,7}["']/y;
const authScheme = /(?:Bearer|Basic) /y;
const bareValue = /(?:(?:Bearer|Basic) )?[^\s,;&"'})\]\\]*/y;

function matchAt(regex: RegExp, text: string, at: number): string {
  regex.lastIndex = at;
  return regex.exec(text)?.[0] ?? '';
}

/** Just past the quote that closes a string. Inside another string, quotes have backslashes in front. */
function endOfQuoted(text: string, from: number, quote: string): number {
  const depth = quote.length - 1;
  for (let at = text.indexOf(quote, from); at >= 0; at = text.indexOf(quote, at + 1)) {
    let backslashes = 0;
    while (text[at - backslashes - 1] === '\\') backslashes++;
    if (backslashes % (2 * depth + 2) === 0) return at + quote.length;
  }
  return text.length;
}

function endOfNested(text: string, from: number, quote: string): number {
  for (let at = from, depth = 0; at < text.length; at++) {
    if (text.startsWith(quote, at)) at = endOfQuoted(text, at + quote.length, quote) - 1;
    else if (text[at] === '{' || text[at] === '[') depth++;
    else if ((text[at] === '}' || text[at] === ']') && --depth === 0) return at + 1;
  }
  return text.length;
}

function isSecretInProse(text: string, keyStart: number, start: number): boolean {
  if (matchAt(authScheme, text, start)) return true;
  return sureKey.test(text.slice(Math.max(0, keyStart - 1), start)) && !matchAt(noSecret, text, start);
}

/**
 * Hides the values of keys and flags such as password, token and secret, and the passwords in URLs. Every other
 * character stays, and JSON stays JSON. In `prose`, such as an error message, "token: expired" is no key and value.
 */
export function maskSecrets(text: string, kind: 'data' | 'prose' = 'data'): string {
  let masked = '';
  let copied = 0;
  secretKey.lastIndex = 0;
  for (let key = secretKey.exec(text); key; key = secretKey.exec(text)) {
    const [, keyQuote = '', sign] = key;
    const start = secretKey.lastIndex;
    let quote = matchAt(openingQuote, text, start);
    // With no quote after the key, a quote here ends the string that holds both.
    if (!keyQuote && quote && /^[,}\]:]?$/.test(text.charAt(start + quote.length))) continue;
    if (kind === 'prose' && sign === ':' && !keyQuote && !quote && !isSecretInProse(text, key.index, start)) continue;
    let end = start + matchAt(bareValue, text, start).length;
    if (quote) end = endOfQuoted(text, start + quote.length, quote);
    else if (keyQuote && '{['.includes(text[start] ?? ' ')) end = endOfNested(text, start, keyQuote);
    else if (/^(?:|null|nil|true|false)$/.test(text.slice(start, end))) continue;
    quote ||= keyQuote;
    masked += text.slice(copied, start) + quote + mask + quote;
    copied = end;
    secretKey.lastIndex = end;
  }
  return (masked + text.slice(copied)).replace(urlPassword, `$1${mask}@`).replace(flagValue, `$1${mask}`);
}
