import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { findNodeAtLocation, getNodeValue, type Node, parseTree, printParseErrorCode, visit } from 'jsonc-parser';
import { type GenericSchema, type InferOutput, safeParse } from 'valibot';
import { describeError, UsageError } from '../errors.ts';
import { cleanName } from './clean.ts';
import { defaultMessage, explainIssues, findMisread, quoteKey } from './schema-issues.ts';

const maxBytes = 1024 * 1024;
const maxDepth = 32;
/** In a larger file the first mistake is told, as gathering them all to pick the best could fill the memory. */
const largeCharacters = 65_536;
const relaxed = { allowTrailingComma: true, allowEmptyContent: true };

/** Strings and the other comments are matched too, so that a "#" inside them is left alone. */
const hashComments = /"(?:[^"\\\r\n]|\\.)*"?|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)|(#[^\r\n]*)/g;

const syntaxFixes: Readonly<Record<string, string>> = {
  InvalidSymbol: 'put text and keys in straight double quotes; true, false and null are in lower case',
  InvalidNumberFormat: 'this is not a number; put text in double quotes',
  PropertyNameExpected: 'a key in double quotes should come here',
  ValueExpected: 'a value should come here',
  ColonExpected: 'a ":" should come before this',
  CommaExpected: 'a "," or a closing bracket should come before this',
  CloseBraceExpected: 'a closing "}" is missing',
  CloseBracketExpected: 'a closing "]" is missing',
  EndOfFileExpected: 'the file should end here; look for a bracket that closes too early',
  UnexpectedEndOfComment: 'this comment has no closing "*/"',
  UnexpectedEndOfString: 'this text has no closing quote on its line',
  UnexpectedEndOfNumber: 'this number is not finished',
  InvalidCharacter: 'this text holds a tab or another control character; write a tab as \\t',
};
const escapeFix = 'this text holds a bad escape; write a backslash as \\\\';

type Mistake = (offset: number, text: string) => UsageError;

function checkSyntax(json: string, mistake: Mistake): void {
  const keysByDepth: Set<string>[] = [];
  const begin = (offset: number): void => {
    if (keysByDepth.push(new Set()) > maxDepth) throw mistake(offset, `nested more than ${maxDepth} deep`);
  };
  const end = (): void => void keysByDepth.pop();
  visit(
    json,
    {
      onObjectBegin: begin,
      onArrayBegin: begin,
      onObjectEnd: end,
      onArrayEnd: end,
      onObjectProperty(key, offset) {
        const keys = keysByDepth.at(-1);
        if (keys?.has(key)) throw mistake(offset, `${quoteKey(key)} is given twice; remove one`);
        keys?.add(key);
      },
      onError(code, offset) {
        const fix = json.includes('\0') ? 'save the file as UTF-8' : syntaxFixes[printParseErrorCode(code)];
        throw mistake(offset, fix ?? escapeFix);
      },
    },
    relaxed,
  );
}

/** A key that is missing has no place of its own, so its nearest parent stands in. */
function locate(root: Node, path: readonly (string | number)[], atKey: boolean): number {
  const node = findNodeAtLocation(root, [...path]);
  if (!node) return locate(root, path.slice(0, -1), false);
  return (atKey && node.parent ? node.parent : node).offset;
}

/**
 * Reads JSON as people save it: with `#`, `//` and block comments and trailing commas. A mistake is a UsageError that
 * gives the place and never a value, which might be a password. Messages in `schema` follow the key's name: "must be…".
 */
export function parseJsonFile<S extends GenericSchema>(file: string, text: string, schema: S): InferOutput<S> {
  const mistake: Mistake = (offset, problem) => {
    const lines = text.slice(0, offset).split(/\r\n?|\n/);
    return new UsageError(`${cleanName(file)}:${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}: ${problem}`);
  };
  const json = text.replace(hashComments, (token, comment) => (comment ? ' '.repeat(token.length) : token));
  checkSyntax(json, mistake);
  const root = parseTree(json, [], relaxed) ?? { type: 'object', offset: 0, length: 0, children: [] };
  const value: unknown = getNodeValue(root);
  let explanation = findMisread(schema, value);
  if (!explanation) {
    const result = safeParse(schema, value, { message: defaultMessage, abortEarly: text.length > largeCharacters });
    if (result.success) return result.output;
    explanation = explainIssues(schema, result.issues);
  }
  throw mistake(locate(root, explanation.path, explanation.atKey), explanation.problem);
}

/** A small file of settings, without its byte-order mark. */
export async function readTextFile(file: string): Promise<string> {
  const bytes = await buffer(createReadStream(file, { end: maxBytes })).catch((error: unknown) => {
    throw new UsageError(`cannot read ${cleanName(file)}: ${describeError(error)}`);
  });
  if (bytes.length > maxBytes) throw new UsageError(`${cleanName(file)} is larger than 1 MiB; is it the right file?`);
  return new TextDecoder().decode(bytes);
}

export async function readJsonFile<S extends GenericSchema>(file: string, schema: S): Promise<InferOutput<S>> {
  return parseJsonFile(file, await readTextFile(file), schema);
}
